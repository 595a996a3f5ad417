package cache

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/files"
)

func put(t *testing.T, c *Cache, key string, set files.Set) *Artifact {
	t.Helper()
	a, err := c.Put(key, set.Walk)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	return a
}

func read(t *testing.T, a *Artifact) files.Set {
	t.Helper()
	set, err := a.Read("")
	if err != nil {
		t.Fatal(err)
	}
	return set
}

func TestAnOpenArtifactOutlivesItsEviction(t *testing.T) {
	dir := t.TempDir()
	c, _ := Open(dir, 1<<20)
	set := files.Set{"核\xff/" + strings.Repeat("n", 200): {Data: []byte("odd name")}, "empty": {Data: []byte{}, Executable: true}}
	a := put(t, c, Key(), set)
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	if got := read(t, a); !reflect.DeepEqual(got, set) {
		t.Errorf("got %v", got)
	}
}

func TestAnArtifactThatIsDamagedWhileItWaitsIsNotUsed(t *testing.T) {
	c, _ := Open(t.TempDir(), 1<<20)
	a := put(t, c, Key(), files.Set{"x": {Data: []byte("payload")}})
	data, _ := os.ReadFile(c.path(Key()))
	_ = os.WriteFile(c.path(Key()), bytes.Replace(data, []byte("payload"), []byte("PAYLOAD"), 1), 0o644)
	if _, err := a.Read(""); !errors.Is(err, errDamaged) {
		t.Error(err)
	}
}

func TestStaysWithinItsLimitAndKeepsWhatIsUsed(t *testing.T) {
	dir := t.TempDir()
	notes := filepath.Join(dir, "notes.txt")
	c, err := Open(dir, 100_000)
	if err != nil || os.WriteFile(notes, make([]byte, 200_000), 0o644) != nil {
		t.Fatal(err)
	}
	set := files.Set{"a/b": {Data: make([]byte, 10_000), Executable: true}}
	for i := range 40 {
		put(t, c, Key(i), set)
		_ = os.Chtimes(c.path(Key(i)), time.Time{}, time.Unix(int64(i), 0))
		if got, ok := c.Get(Key(0)); !ok || !reflect.DeepEqual(read(t, got), set) {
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
	for _, name := range []string{"a", "short", "empty"} {
		put(t, c, Key(name), files.Set{"x": {Data: []byte("payload")}})
	}
	put(t, c, Key("escapes"), files.Set{"../x": {}})
	_ = os.Truncate(c.path(Key("short")), 1024)
	_ = os.Truncate(c.path(Key("empty")), 0)
	data, _ := os.ReadFile(c.path(Key("a")))
	_ = os.WriteFile(c.path(Key("b")), data, 0o644)
	data[bytes.Index(data, []byte("payload"))] ^= 1
	_ = os.WriteFile(c.path(Key("a")), data, 0o644)
	for _, name := range []string{"a", "b", "short", "empty", "escapes"} {
		if _, ok := c.Get(Key(name)); ok {
			t.Errorf("%s was served", name)
		}
	}
	if Key("a", "b") == Key("a b") || Key([]string{"a"}, []string{}) == Key([]string{}, []string{"a"}) {
		t.Error("different parts share a key")
	}
}
