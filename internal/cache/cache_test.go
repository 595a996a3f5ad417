package cache

import (
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/files"
)

func TestStaysWithinItsLimitAndKeepsWhatIsUsed(t *testing.T) {
	dir := t.TempDir()
	notes := filepath.Join(dir, "notes.txt")
	c, err := Open(dir, 100_000)
	if err != nil || os.WriteFile(notes, make([]byte, 200_000), 0o644) != nil {
		t.Fatal(err)
	}
	set := files.Set{"a/b": {Data: make([]byte, 10_000), Executable: true}}
	for i := range 40 {
		if err := c.Put(Key(i), set); err != nil {
			t.Fatal(err)
		}
		_ = os.Chtimes(c.path(Key(i)), time.Time{}, time.Unix(int64(i), 0))
		if got, ok := c.Get(Key(0)); !ok || !reflect.DeepEqual(got, set) {
			t.Fatalf("the entry in use was lost after %d others", i)
		}
		if entries, _ := filepath.Glob(dir + "/*.artifact"); len(entries) > 9 {
			t.Fatalf("%d entries", len(entries))
		}
	}
	if _, err := os.Stat(notes); err != nil {
		t.Error("a file of the user's was evicted")
	}
}

func TestDamagedOrMisplacedEntriesMiss(t *testing.T) {
	c, _ := Open(t.TempDir(), 1<<20)
	if c.Put(Key("a"), files.Set{"x": {Data: []byte("payload")}}) != nil || c.Put(Key("escapes"), files.Set{"../x": {}}) != nil {
		t.Fatal("cannot store")
	}
	data, _ := os.ReadFile(c.path(Key("a")))
	_ = os.WriteFile(c.path(Key("b")), data, 0o644)
	data[len(data)-3] ^= 1
	_ = os.WriteFile(c.path(Key("a")), data, 0o644)
	for _, name := range []string{"a", "b", "escapes"} {
		if _, ok := c.Get(Key(name)); ok {
			t.Errorf("%s was served", name)
		}
	}
	if Key("a", "b") == Key("a b") || Key([]string{"a"}, []string{}) == Key([]string{}, []string{"a"}) {
		t.Error("different parts share a key")
	}
}
