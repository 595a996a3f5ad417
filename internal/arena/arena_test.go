package arena

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func create(t testing.TB) (*File, *Arena) {
	f, err := Create(filepath.Join(t.TempDir(), "arena"), 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(f.Remove)
	a, err := Map(f.File)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(a.Close)
	return f, a
}

func TestOnlyMappedWritesLeaveTheFileUndisturbed(t *testing.T) {
	for name, change := range map[string]func(path string) error{
		"shrink": func(path string) error { return os.Truncate(path, HeaderSize) },
		"grow":   func(path string) error { return os.Truncate(path, 2<<20) },
		"chmod":  func(path string) error { return os.Chmod(path, 0o600) },
	} {
		f, a := create(t)
		Interleave(a)
		if f.Disturbed() {
			t.Fatal("disturbed by its own mapping")
		}
		if err := change(f.Name()); err != nil || !f.Disturbed() {
			t.Errorf("%s went unnoticed: %v", name, err)
		}
	}
}

// Whatever a worker writes over the header, only the exact answer is accepted, and
// nothing of it survives into the next request.
func FuzzHeader(f *testing.F) {
	_, a := create(f)
	f.Add(uint16(0), []byte{})
	f.Add(uint16(callsAt), []byte{9})
	f.Add(uint16(noteAt+7), []byte{0xff})
	f.Add(uint16(doneAt), []byte{0xff})
	f.Add(uint16(HeaderSize-1), []byte{1})
	f.Fuzz(func(t *testing.T, at uint16, scribble []byte) {
		request := Request{Op: Call, Calls: 3, Slots: []Slot{{HeaderSize, 256, Read}}, Strides: []int{1}}
		a.Post(request)
		if a.Answered() || a.Note() != "" {
			t.Fatal("an old answer counts")
		}
		binary.NativeEndian.PutUint64(a.Data[doneAt:], binary.NativeEndian.Uint64(a.Data[tokenAt:]))
		honest := slices.Clone(a.Data[:HeaderSize])
		copy(a.Data[at%HeaderSize:HeaderSize], scribble)
		copy(honest[noteAt:][:8], a.Data[noteAt:])
		if a.Intact() != bytes.Equal(honest[:replyAt], a.Data[:replyAt]) || len(a.Note()) > HeaderSize-replyAt {
			t.Fatalf("Intact is %t", a.Intact())
		}
	})
}
