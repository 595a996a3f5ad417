package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

var sudoUser = []string{"SUDO_UID=1234", "SUDO_GID=1234"}

// owned lists what is under dir, and insists that all of it is sudoUser's.
func (p project) owned(dir string) string {
	var names []string
	must(p.t, filepath.Walk(p.path(dir), func(path string, info fs.FileInfo, err error) error {
		if err == nil && (info.Sys().(*syscall.Stat_t).Uid != 1234 || info.Mode()&(fs.ModeSetuid|fs.ModeSymlink) != 0) {
			p.t.Errorf("%s has the wrong owner or mode", path)
		}
		names = append(names, strings.TrimPrefix(path, p.path(dir)))
		return err
	}))
	return strings.Join(names[1:], " ")
}

func TestExecCopiesInAndOut(t *testing.T) {
	untimed(t)
	eachRuntime(t, func(t *testing.T, runtime string) {
		p := newProject(t, files{"job/src/in.txt": "input\n", "job/run.sh": "#!/bin/sh\ncat link\n", "private": "the host's\n"})
		must(t, os.Chmod(p.path("job/run.sh"), 0o700))
		must(t, os.Symlink("src/in.txt", p.path("job/link")))
		must(t, os.Symlink(p.path("private"), p.path("job/outside")))
		result := p.finish(9, p.with(sudoUser, "exec", "--runtime", runtime, "-w", "job", "--out", "job/out", "sh", "-c",
			"./run.sh; cat outside; ls; echo changed >src/in.txt; echo result >made; chmod 4700 made; ln -s /etc etc; exit 9"))
		if result.Stdout != "input\nlink\noutside\nrun.sh\nsrc\n" || p.read("job/src/in.txt") != "input\n" || p.read("job/out/workspace/made") != "result\n" {
			t.Errorf("got %s", result)
		}
		contains(t, "stderr", result.Stderr, "not copied out of the workspace")
		if got := p.owned("job/out"); got != "/events.jsonl /workspace /workspace/made /workspace/run.sh /workspace/src /workspace/src/in.txt" {
			t.Errorf("copied out %s", got)
		}
		contains(t, "stderr", p.run(2, "exec", "--out", "job/out", "true").Stderr, "exists already")
	})
}

func TestExecCollects(t *testing.T) {
	untimed(t)
	p := newProject(t, files{"small.yaml": "limits: {run: {disk: 64KiB}}", "big/file": strings.Repeat("x", 1<<17)})
	result := p.finish(124, p.with(sudoUser, "exec", "--timeout", "700ms", "--out", "a", "--collect", "d/keep", "--collect", "absent", "sh", "-c",
		"mkdir -p d/keep; touch d/keep/x d/keeper other; sleep 60"))
	contains(t, "stderr", result.Stderr, `no "absent"`)
	if got := p.owned("a/workspace"); got != "/d /d/keep /d/keep/x" {
		t.Errorf("copied out %s", got)
	}
	if end := p.events("a", "task_end"); len(end) != 1 || end[0]["exceeded"] != "timeout" {
		t.Errorf("logged %v", end)
	}
	contains(t, "stderr", p.run(3, "exec", "--out", "b", "truncate", "-s", "1T", "sparse").Stderr, "larger than the limit")
	contains(t, "stderr", p.run(3, "exec", "--out", "c", "sh", "-c", "cd ..; rmdir workspace; ln -s "+p.path("big")+" workspace").Stderr, "symbolic link")
	contains(t, "stderr", p.run(2, "exec", "--policy", "small.yaml", "-w", "big", "true").Stderr, "limits.run.disk")
	contains(t, "stderr", p.run(2, "exec", "-w", "absent", "true").Stderr, "not a directory")
	contains(t, "stderr", p.run(2, "exec", "--out", "d", "--collect", "../x", "true").Stderr, "outside the workspace")
}

func TestExecLeavesTheTerminalAlone(t *testing.T) {
	untimed(t)
	p := newProject(t, nil)
	onTerminal := func(script string) string {
		typed, keyboard, err := os.Pipe()
		must(t, err)
		defer typed.Close()
		defer keyboard.Close() // so there is no end of input while it runs
		_, err = keyboard.WriteString("typed\n")
		must(t, err)
		cmd := exec.Command("script", "-qec", script, "/dev/null")
		cmd.Dir, cmd.Env, cmd.Stdin = p.dir, append(host.Env(), "K="+host.Binary), typed
		return p.finish(0, cmd).Stdout
	}
	contains(t, "the terminal", onTerminal(`$K exec sh -c 'echo task:$(cat); [ -t 1 ] || (true >/dev/tty) || echo no terminal'; $K exec true; read line; echo shell:$line`),
		"task:\r\n", "no terminal", "shell:typed")
	contains(t, "the terminal", onTerminal(`$K exec -i sh -c 'read line; echo task:$line'`), "task:typed")
}

func TestAuditLog(t *testing.T) {
	p := quickProject(t, "", files{"crash.c": fast("abort()")})
	p.finish(0, p.with(sudoUser, "run", ".", "fast.c", "--out", "out"))
	first := p.read("out/events.jsonl")
	p.finish(0, p.with(sudoUser, "run", ".", "fast.c", "crash.c", "--out", "out", "--resume"))
	if all := p.read("out/events.jsonl"); !strings.HasPrefix(all, first) || all == first {
		t.Error("--resume did not append")
	}
	contains(t, "the folder", p.owned("out"), "/events.jsonl")
	for _, pair := range [][3]string{{"task_start", "task_end", "task"}, {"lease_acquired", "lease_released", "lease"}} {
		opened, closed := p.events("out", pair[0]), p.events("out", pair[1])
		for _, e := range opened {
			if len(opened) != len(closed) || !slices.ContainsFunc(closed, func(end event) bool { return end[pair[2]] == e[pair[2]] }) {
				t.Errorf("no single end for %v", e)
			}
		}
	}
	contains(t, "the log", p.read("out/events.jsonl"), `"role":"build"`, `"role":"verifier"`, `"role":"reference"`, `"role":"candidate"`,
		`"image":"host"`, `"image":"sha256:`, `"memory":2147483648`, `"exclusive":true`, `"purpose":"timing chain"`)
	if !slices.ContainsFunc(p.events("out", "task_end"), func(e event) bool {
		return e["role"] == "candidate" && e["status"] != 0.0 && e["status"] != 137.0
	}) {
		t.Errorf("the crash is not in %v", p.events("out", "task_end"))
	}
}
