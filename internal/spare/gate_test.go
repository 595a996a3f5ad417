package spare

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/kbench-dev/kbench/internal/problem"
)

type folder string

func (f folder) Path(part string) string { return filepath.Join(string(f), part) }

func TestALinkInAWorkspaceDoesNotLeadTheGateOut(t *testing.T) {
	w, outside := folder(t.TempDir()), t.TempDir()
	err := errors.Join(os.Mkdir(w.Path("/tmp"), 0o755), os.Symlink(outside, w.Path(problem.OutDir)),
		os.Mkdir(filepath.Join(outside, filepath.Base(problem.GateReached)), 0o755))
	if err != nil {
		t.Fatal(err)
	}
	if err := AwaitGate(t.Context(), w, func() bool { return true }); !errors.Is(err, ErrNoGate) {
		t.Errorf("a folder outside was taken for the gate: %v", err)
	}
	err = OpenGate(w)
	if entries, _ := os.ReadDir(outside); err == nil || len(entries) != 1 {
		t.Errorf("outside there is now %v, and the error is %v", entries, err)
	}
}
