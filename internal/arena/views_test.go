package arena

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// The runners' views of an arena.
const (
	cHeader      = "../language/runner/arena.h"
	pythonModule = "../language/python/runner/arena.py"
)

// fact is a number that every view must agree on.
type fact struct {
	inGo   int
	c      string // an expression
	python string // an expression, or "" if that view has no use for the number
}

var facts = []fact{
	{HeaderSize, "sizeof(struct header)", "HEADER_SIZE"},
	{Started, "STARTED", "STARTED"},
	{MaxStrides, "MAX_STRIDES", "MAX_STRIDES"},
	{ChunkBytes, "sizeof(struct chunk)", ""},
	{ChunkSize, "CHUNK_SIZE", "CHUNK_SIZE"},

	{tokenAt, "AT(token)", "8 * TOKEN"},
	{opAt, "AT(op)", "8 * OP"},
	{callsAt, "AT(calls)", "8 * CALLS"},
	{caseAt, "AT(test_case)", "8 * CASE"},
	{stagedAt, "AT(staged)", "8 * STAGED"},
	{mirrorAt, "AT(mirror)", "8 * MIRROR"},
	{poisonAt, "AT(poison)", "8 * POISON"},
	{chunkCountAt, "AT(chunk_count)", "8 * CHUNK_COUNT"},
	{seedAt, "AT(seed)", "SEED_AT"},
	{doneAt, "AT(done)", "8 * DONE"},
	{noteAt, "AT(note)", "8 * NOTE"},
	{slotsAt, "AT(slots)", "8 * SLOTS"},
	{firstAt, "AT(first)", "8 * FIRST"},
	{chunksAt, "AT(chunks_at)", "8 * CHUNKS_AT"},
	{listAt, "AT(list_at)", "8 * LIST_AT"},
	{sizeAt, "AT(size)", "8 * SIZE"},
	{heapAt, "AT(heap_at)", "8 * HEAP_AT"},
	{heapSizeAt, "AT(heap_size)", "8 * HEAP_SIZE"},
	{stridesAt, "AT(strides)", "8 * STRIDES"},
	{usesAt, "AT(uses)", ""},
	{replyAt, "AT(reply)", "REPLY_AT"},

	{int(Load), "OP_LOAD", "LOAD"},
	{int(Call), "OP_CALL", "CALL"},
	{int(Prepare), "OP_PREPARE", "PREPARE"},
	{int(CopyIn), "OP_COPY_IN", "COPY_IN"},
	{int(Probe), "OP_PROBE", "PROBE"},
	{int(CopyOut), "OP_COPY_OUT", "COPY_OUT"},
	{int(Construct), "OP_CONSTRUCT", "CONSTRUCT"},
	{int(ComputeExpected), "OP_COMPUTE_EXPECTED", "COMPUTE_EXPECTED"},
	{int(Arrange), "OP_ARRANGE", "ARRANGE"},
	{int(Rehearse), "OP_REHEARSE", "REHEARSE"},
	{int(Share), "OP_SHARE", "SHARE"},
	{int(ReportStrides), "OP_REPORT_STRIDES", "REPORT_STRIDES"},
	{int(Read), "READ", ""},
	{int(Written), "WRITTEN", ""},

	// These are read from an arena to which the sample request was posted.
	{int(sample.Op), "header->op", "opened.words[OP]"},
	{sample.Calls, "header->calls", "opened.words[CALLS]"},
	{sample.Case, "header->test_case", "opened.words[CASE]"},
	{1, "header->staged", "opened.words[STAGED]"},
	{sample.Mirror, "header->mirror", "opened.words[MIRROR]"},
	{int(sample.Poison), "header->poison", "opened.words[POISON]"},
	{len(sample.Chunks), "header->chunk_count", "opened.words[CHUNK_COUNT]"},
	{len(sample.Seed), "sizeof header->seed", "len(opened.seed())"},
	{int(sample.Seed[31]), "((unsigned char *)header->seed)[31]", "opened.seed()[31]"},
	{int(sample.Slots[1].Offset), "header->slots[1].offset", "opened.slot(1)[0]"},
	{int(sample.Slots[1].Stride), "header->slots[1].stride", "opened.slot(1)[1]"},
	{int(sample.Slots[1].Use), "header->uses[1]", ""},
	{sample.Chunks[1].Offset, "chunks()[1].offset", ""},
	{sample.Chunks[1].Size, "chunks()[1].size", ""},
	{int(sample.Chunks[1].Data[2]), "chunks()[1].data[2]", ""},
	{sample.First, "header->first", "opened.words[FIRST]"},
	{sample.Size, "header->size", "opened.words[SIZE]"},
	{sample.ListAt, "header->list_at", "opened.words[LIST_AT]"},
	{sample.HeapAt, "header->heap_at", "opened.words[HEAP_AT]"},
	{sample.HeapSize, "header->heap_size", "opened.words[HEAP_SIZE]"},
	{sample.Strides[1], "header->strides[1]", "opened.words[STRIDES + 1]"},
}

var sample = Request{
	Op: Probe, Calls: 11, Case: 12, Staged: true, Mirror: 13, Poison: 14, Seed: [32]byte{31: 15},
	Slots: []Slot{{16, 17, Read}, {18, 19, Read | Written}},
	// The C view touches the start of each page, so the chunks lie clear of that.
	Chunks: []Chunk{{20, 1, [ChunkSize]byte{21}}, {22, 4, [ChunkSize]byte{23, 24, 25, 26}}}, ChunksAt: HeaderSize + 8,
	First: 27, Size: 28, ListAt: 29, HeapAt: 30, HeapSize: 31, Strides: []int{32, 33},
}

func TestTheCViewAgrees(t *testing.T) {
	source := "#include " + strconv.Quote(locate(t, cHeader)) + `
#include <stddef.h>
#define AT(field) offsetof(struct header, field)
int main(int argc, char **argv) {
    open_arena(argv[argc - 1]);
`
	var expressions []string
	var want []int
	for _, f := range facts {
		source += fmt.Sprintf("    printf(\"%%ld\\n\", (long)(%s));\n", f.c)
		expressions = append(expressions, f.c)
		want = append(want, f.inGo)
	}
	program := filepath.Join(t.TempDir(), "view")
	compile := exec.Command("gcc", "-x", "c", "-o", program, "-")
	compile.Stdin = strings.NewReader(source + "}\n")
	output(t, compile)
	agree(t, expressions, output(t, exec.Command(program, postSample(t))), want)
}

func TestThePythonViewAgrees(t *testing.T) {
	const script = `
import importlib, pathlib, sys
path = pathlib.Path(sys.argv[1])
sys.path.insert(0, str(path.parent))
module = importlib.import_module(path.stem)
names = dict(vars(module), opened=module.Arena(sys.argv[2]))
for expression in sys.argv[3:]:
    print(eval(expression, names))
`
	var expressions []string
	var want []int
	for _, f := range facts {
		if f.python != "" {
			expressions = append(expressions, f.python)
			want = append(want, f.inGo)
		}
	}
	// -B writes no __pycache__.
	args := append([]string{"-I", "-B", "-c", script, locate(t, pythonModule), postSample(t)}, expressions...)
	agree(t, expressions, output(t, exec.Command("python3", args...)), want)
}

// locate returns a file's absolute path. It reads the file too, because `go test`
// discards a cached result only for changes to files that the test itself opened.
func locate(t *testing.T, path string) string {
	t.Helper()
	if _, err := os.ReadFile(path); err != nil {
		t.Fatal(err)
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		t.Fatal(err)
	}
	return absolute
}

// postSample returns the path of an arena that holds the sample request.
func postSample(t *testing.T) string {
	f, a := create(t)
	a.Post(sample)
	return f.Name()
}

func output(t *testing.T, command *exec.Cmd) []string {
	t.Helper()
	var stderr strings.Builder
	command.Stderr = &stderr
	stdout, err := command.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command.Args[0], err, &stderr)
	}
	return strings.Fields(string(stdout))
}

func agree(t *testing.T, expressions, got []string, want []int) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("got %d values, want %d: %q", len(got), len(want), got)
	}
	for i, expression := range expressions {
		if got[i] != strconv.Itoa(want[i]) {
			t.Errorf("%s is %s, but %d in Go", expression, got[i], want[i])
		}
	}
}
