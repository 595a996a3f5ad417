package main

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"kbench": main}) }

// These scripts cover what needs neither root nor containerd.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			env.Setenv("KBENCH_ADDRESS", env.WorkDir+"/no-daemon")
			env.Setenv("KBENCH_SERVER", noServer)
			env.Setenv("KBENCH_CONFIG", "/dev/null")
			env.Setenv("KBENCH_STATE_DIR", "/dev/null/state") // so that any use of it fails
			stored, err := filepath.Abs("../../testdata/results-v1")
			env.Setenv("STORED", stored)
			return err
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits STATUS COMMAND [ARG...]
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				got := 0
				if exit, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); ok {
					got = exit.ExitCode()
				}
				if strconv.Itoa(got) != args[0] {
					ts.Fatalf("exit status %d, want %s", got, args[0])
				}
			},
		},
	})
}
