package yamlfile

import (
	"strings"
	"testing"
)

func TestAliasesCannotMultiplyALongValue(t *testing.T) {
	long := strings.Repeat("x", 100_000)
	for name, c := range map[string]struct {
		text    string
		refused bool
	}{
		"a value":        {"a: &a " + long + "\nb: [" + strings.Repeat("*a,", 1000) + "]", true},
		"in a list":      {"a: &a [[" + long + "]]\nb: &b [" + strings.Repeat("*a,", 30) + "]\nc: [" + strings.Repeat("*b,", 30) + "]", true},
		"a few times":    {"a: &a " + long + "\nb: [*a, *a, *a]", false},
		"short, often":   {"a: &a {rows: 4096}\nb: [" + strings.Repeat("*a,", 1000) + "]", false},
		"its own anchor": {"a: &a [*a]", false},
	} {
		_, err := Parse("f.yaml", []byte(c.text))
		if (err != nil) != c.refused || c.refused && !strings.Contains(err.Error(), "f.yaml:1: aliases expand to more than 8 MiB") {
			t.Errorf("%s: %v", name, err)
		}
	}
}
