// Package harness drives the real kbench binary for the end-to-end tests, the
// benchmarks and the soak. Each Host has its own built-in daemon, state and cache.
package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/kbench-dev/kbench/internal/report"
)

// Runtimes lists what every promise must hold under.
var Runtimes = []string{"runc", "runsc"}

// Host is one private installation of kbench.
type Host struct {
	Binary string
	Dir    string
}

// New builds kbench, unless KBENCH_TEST_BINARY names it. The caller must Close the Host.
func New() (*Host, error) {
	dir, err := os.MkdirTemp("/tmp", "kb") // short, for the sockets in it
	if err != nil {
		return nil, err
	}
	h := &Host{Binary: os.Getenv("KBENCH_TEST_BINARY"), Dir: dir}
	if h.Binary == "" {
		h.Binary = filepath.Join(dir, "kbench")
		if out, err := exec.Command("go", "build", "-o", h.Binary, "github.com/kbench-dev/kbench/cmd/kbench").CombinedOutput(); err != nil {
			return nil, errors.Join(fmt.Errorf("build kbench: %w\n%s", err, out), os.RemoveAll(dir))
		}
	}
	return h, errors.Join(os.Chmod(dir, 0o755), os.WriteFile(filepath.Join(dir, "config.yaml"), nil, 0o644))
}

// StateDir is the installation's --state-dir.
func (h *Host) StateDir() string { return filepath.Join(h.Dir, "s") }

// Env points kbench at this installation, and away from any system daemon or config file.
func (h *Host) Env() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "KBENCH_ADDRESS=builtin", "KBENCH_STATE_DIR=" + h.StateDir(),
		"KBENCH_CACHE=" + filepath.Join(h.Dir, "cache"), "KBENCH_CONFIG=" + filepath.Join(h.Dir, "config.yaml"),
	}
}

// Command returns kbench with args, to run in dir.
func (h *Host) Command(dir string, args ...string) *exec.Cmd {
	cmd := exec.Command(h.Binary, args...)
	cmd.Dir, cmd.Env = dir, h.Env()
	return cmd
}

// Close waits for the daemon to leave, and fails if anything else stays.
func (h *Host) Close() error {
	if err := Await(30*time.Second, func() error { return errors.Join(h.Residue(), none("process", h.Processes(""))) }); err != nil {
		return err
	}
	return os.RemoveAll(h.Dir)
}

// Result is a finished command.
type Result struct {
	Status         int
	Stdout, Stderr string
	Took           time.Duration
}

// Run runs cmd to its end. A command that cannot start has status -1.
func Run(cmd *exec.Cmd) Result {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	start := time.Now()
	if err := cmd.Run(); cmd.ProcessState == nil {
		return Result{Status: -1, Stderr: err.Error()}
	}
	return Result{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String(), time.Since(start)}
}

func (r Result) String() string {
	return fmt.Sprintf("status %d\nstdout:\n%s\nstderr:\n%s", r.Status, report.Clip(r.Stdout, 8000), report.Clip(r.Stderr, 8000))
}

// Records parses JSON lines.
func Records(lines string) ([]report.Record, error) {
	var records []report.Record
	for line := range strings.Lines(lines) {
		var r report.Record
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			return nil, fmt.Errorf("%w in %.200q", err, line)
		}
		records = append(records, r)
	}
	return records, nil
}

// WriteFiles creates files under dir.
func WriteFiles(dir string, files map[string]string) error {
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// Await repeats check until it returns nil or time is up.
func Await(patience time.Duration, check func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
