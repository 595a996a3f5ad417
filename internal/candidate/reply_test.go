package candidate

import (
	"strings"
	"testing"
)

var (
	torch   = Layout{Source: "kernel.py", Extensions: []string{".py"}, Entry: "ModelNew"}
	library = Layout{Source: "kernel.c", Extensions: []string{".c"}, Entry: "add"}
)

// ticks lets a test write a fence as ^^^.
func ticks(text string) string { return strings.ReplaceAll(text, "^", "`") }

func TestTheLastBlockThatDefinesTheEntryIsTaken(t *testing.T) {
	for layout, parts := range map[*Layout]*strings.Replacer{
		&torch: strings.NewReplacer("LANG", "python", "DRAFT", "class ModelNew(Draft): pass", "OPEN", `"""`, "CLOSE", `"""`,
			"FINAL", "import torch\nclass ModelNew(Base):\n    \"\"\"It's final.\"\"\"",
			"USE", "from kernel import ModelNew\n# class ModelNew\nclass ModelNewTest: pass\nm = ModelNew()\nModelNew == m"),
		&library: strings.NewReplacer("LANG", "c", "DRAFT", "void add(int draft) {}", "OPEN", "/*", "CLOSE", "*/",
			"FINAL", "/* It's final. */\nvoid add(const float (*x)[4], // )\n         int n)\n{\n}",
			"USE", "void add(int);\n// void add(int) {\nint main() {\n  if (add(1)) {}\n  add(f(2));\n  { my_add(1) {} }\n}"),
	} {
		final := parts.Replace("FINAL")
		indented := "   " + strings.ReplaceAll(final, "\n", "\n   ")
		for name, reply := range map[string]string{
			"a draft first":            "^^^LANG\nDRAFT\n^^^\nBetter:\n^^^LANG\nFINAL\n^^^\n",
			"a use after it":           "^^^LANG\nFINAL\n^^^\nUse it so:\n^^^LANG\nUSE\n^^^\n^^^sh\nmake\n^^^",
			"a diff after it":          "^^^LANG\nFINAL\n^^^\nWhat changed:\n^^^diff\nDRAFT\n^^^",
			"no tag":                   "^^^LANG\nDRAFT\n^^^\n^^^\nFINAL\n^^^",
			"cut short":                "^^^LANG\nDRAFT\n^^^\n^^^LANG\nFINAL",
			"a draft left open":        "^^^LANG\nDRAFT\nNo, wait.\n^^^LANG\nFINAL\n^^^",
			"CRLF":                     "^^^LANG\r\nDRAFT\r\n^^^\r\n^^^LANG\r\nFINAL\r\n^^^\r\n",
			"tildes":                   "~~~LANG\nDRAFT\n~~~\n~~~~ LANG\nFINAL\n~~~~",
			"a title":                  "^^^LANG title=\"k\"\nFINAL\n^^^",
			"in a list":                "1. First:\n   ^^^LANG\n" + indented + "\n   ^^^\n2. Done",
			"on a list's line":         "1. ^^^LANG\n" + indented + "\n   ^^^",
			"in Markdown":              "^^^^markdown\nHere:\n^^^LANG\nFINAL\n^^^\n^^^^",
			"a fence after words":      "Not ^^^x^^^\nbut: ^^^\nFINAL\n^^^",
			"thinking":                 "<think>\n^^^LANG\nDRAFT\n^^^\n</think>\n^^^LANG\nFINAL\n^^^",
			"thinking left open":       "Hmm.\n^^^\nDRAFT\n</think>\n^^^\nFINAL\n^^^",
			"tags on the same line":    "<think>So.</think><answer>^^^LANG\nFINAL\n^^^</answer>",
			"no fence after thinking":  "<think>\n^^^LANG\nDRAFT\n^^^\n</think>\n<answer>\nFINAL\n</answer>",
			"no fence at all":          "<thinking>\nDRAFT\n</thinking>\nFINAL",
			"only in the thinking":     "<think>\n^^^LANG\nFINAL\n^^^\n</think>\nThat is all.",
			"a stray quote in prose":   "Don't write OPEN here, or ^^^x^^^.\n^^^LANG\nFINAL\n^^^",
			"a stray quote in a draft": "^^^LANG\nDRAFT\nOPEN oops\n^^^\nAgain:\n^^^LANG\nFINAL\n^^^",
			"a compiler's underline":   "^^^\nerror: here\n~~~~~\n^^^\n^^^LANG\nFINAL\n^^^",
		} {
			reply = ticks(parts.Replace(reply))
			got, warning, err := layout.clean([]byte(reply))
			code := strings.TrimLeft(string(got), "\n")
			firstLine, _, _ := strings.Cut(final, "\n")
			if strings.TrimSpace(code) != final || warning == "" || err != nil {
				t.Errorf("%s, %s: got %q, %q, %v", layout.Source, name, got, warning, err)
			} else if want := strings.Count(reply[:strings.Index(reply, firstLine)], "\n"); len(got)-len(code) != want {
				t.Errorf("%s, %s: the code follows %d lines, want %d", layout.Source, name, len(got)-len(code), want)
			}
		}

		documented := ticks(parts.Replace("OPEN\n^^^LANG\nDRAFT\n^^^\n</think>\nCLOSE\nFINAL\n"))
		for _, text := range []string{documented, ticks("Here:\n^^^\n") + documented + ticks("^^^\n")} {
			if got, _, err := layout.clean([]byte(text)); strings.TrimLeft(string(got), "\n") != documented || err != nil {
				t.Errorf("%s: a fence in a comment: got %q, %v", layout.Source, got, err)
			}
		}
		_, _, err := layout.clean([]byte(ticks(parts.Replace("^^^LANG\nUSE\n^^^\n^^^LANG\nUSE\n^^^"))))
		if err == nil || !strings.Contains(err.Error(), "none defines "+layout.Entry) {
			t.Errorf("%s: got %v", layout.Source, err)
		}
	}
}

func TestSourceIsNeverTakenForAReply(t *testing.T) {
	for layout, sources := range map[*Layout][]string{
		{Source: "main.sh", Extensions: []string{".sh"}}: {"# ^^^sh\n# main.sh < in\n# ^^^\ncat # up to </think>\n"},
		&torch: {
			"FENCE = '^^^python'\nTAG = \"</think>\"  # or </think>\nclass ModelNew: pass\n",
			"a = \"'''\"\nb = '''\n^^^python\nclass ModelNew: 1\n^^^\n'''\nclass ModelNew: pass\n",
			"a = '#'; b = \"\"\"\\\"\"\"\n^^^\nclass ModelNew: 1\n^^^\n\"\"\"\nclass ModelNew: pass\n",
			"a = 'x\\\n^^^\\\n'\nclass ModelNew: pass\n",
		},
		&library: {
			"int add(int x) { return\n~~~x;\n}\n",
			"int add(int x) { return\n~~~x\n;}\n",
			"int a/*\n^^^c\nvoid add() {}\n^^^\n*/;\nvoid add() {}\n",
			"char q = '\"', *s = R\"x()\"\n^^^c\nvoid add() {}\n^^^\n)x\";\n",
			"#if 0\n^^^c\nvoid add() {}\n^^^\n#endif\nvoid add() {}\n",
		},
	} {
		for _, source := range sources {
			if got, warning, err := layout.clean([]byte(ticks(source))); string(got) != ticks(source) || warning != "" || err != nil {
				t.Errorf("%q: got %q, %q, %v", source, got, warning, err)
			}
		}
	}
}
