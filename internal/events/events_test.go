package events

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestAppendsAfterATornLine(t *testing.T) {
	path := filepath.Join(t.TempDir(), FileName)
	if err := os.WriteFile(path, []byte(`{"torn`), 0o600); err != nil {
		t.Fatal(err)
	}
	log, err := Open(filepath.Dir(path))
	if err != nil || log.Record("one", Fields{"text": "a\nb"}) != nil || log.Record("two", nil) != nil || log.Close() != nil {
		t.Fatal("cannot write", err)
	}
	text, _ := os.ReadFile(path)
	if !regexp.MustCompile(`^{"torn\n{"time":"[^"]+Z","event":"one","text":"a\\nb"}\n{"time":"[^"]+","event":"two"}\n$`).Match(text) {
		t.Errorf("got %s", text)
	}
}

func TestNeverWritesThroughALink(t *testing.T) {
	dir := t.TempDir()
	if err := os.Symlink(filepath.Join(dir, "victim"), filepath.Join(dir, FileName)); err != nil {
		t.Fatal(err)
	}
	_, err := Open(dir)
	if _, absent := os.Stat(filepath.Join(dir, "victim")); err == nil || absent == nil {
		t.Errorf("the link was followed: %v", err)
	}
}
