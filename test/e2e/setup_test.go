package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

func (p project) setUpWith(keys string) {
	p.write(files{"kbench.yaml": harness.ChainSpec + smallArenas + "min_speedup: 2\n" + keys, "reference.c": harness.Chain(8, "")})
}

func (p project) inSpec(status int, runtime, script string) harness.Result {
	p.t.Helper()
	return p.run(status, "exec", "--spec", "kbench.yaml", "--runtime", runtime, "sh", "-c", script)
}

func TestSetupOnTheHost(t *testing.T) {
	p := imageProject(t, files{
		"wrapper.sh": "#!/bin/sh\nexec gcc -DWRAPPED=1 \"$@\"\n", "data/a/note": "first\n", "unnamed": "",
		"fast.c": fast(once(`if (!WRAPPED || access("/opt/kbench/a/note", R_OK) || creat("/opt/kbench/mark", 0666) >= 0) abort()`)),
	})
	p.setUpWith(`setup:
  - umask 077; install -m 700 wrapper.sh /opt/kbench/bin/cc; cp -r ./data/a /opt/kbench; echo reference.c kbench.yaml
  - ls >/opt/kbench/given; id -u >>/opt/kbench/given; ! touch /usr/mark
`)
	result := p.inSpec(0, "runsc", "command -v cc; cat /opt/kbench/a/note /opt/kbench/given")
	if result.Stdout != "/opt/kbench/bin/cc\nfirst\ndata\nwrapper.sh\n60807\n" || !strings.Contains(result.Stderr, "setup 2 of 2") {
		t.Errorf("got %s", result)
	}
	p.write(files{"unnamed": "changed"})
	lacks(t, "stderr", p.inSpec(0, "runc", "true").Stderr, "setup")
	expect(t, p.judge([]string{"fast.c"})[0], report.Faster)

	p.write(files{"data/a/note": "second\n"})
	contains(t, "stdout", p.inSpec(0, "runc", "cat /opt/kbench/a/note").Stdout, "second")
	if listed := p.run(0, "image", "ls").Stdout; strings.Count(listed, p.path("kbench.yaml")) != 2 {
		t.Errorf("want two setups:\n%s", listed)
	}
	b := p.start("exec", "--spec", "kbench.yaml", "sh", "-c", "touch hanging; sleep 60")
	b.awaitHang()
	contains(t, "stderr", p.run(3, "image", "rm", "--all").Stderr, "a run is using setup:")
	b.signal(syscall.SIGTERM)
	b.wait()
}

func TestSetupOfAnImageRunsAsRoot(t *testing.T) {
	untimed(t)
	eachRuntimeInFull(t, func(t *testing.T, runtime string) {
		p := imageProject(t, files{"shell.tar": newImage(t, []string{"V=1"}, shellLayer(t)).ociArchive()})
		p.setUpWith("image: shell.tar\nenv: {W: 2}\nsetup:\n  - mkdir /srv; echo $V$W $(id -u) >/srv/made\n  - [chown, '7:7', /srv/made]\n")
		if out := p.inSpec(0, runtime, "cat /srv/made; stat -c %u /srv/made; id -u").Stdout; out != "12 0\n7\n60802\n" {
			t.Errorf("got %q", out)
		}
		p.run(1, "exec", "--image", "shell.tar", "cat", "/srv/made")
	})
}

func TestSetupThatDoesNotFinishCachesNothing(t *testing.T) {
	untimed(t)
	for name, keys := range map[string]string{"host": "env: {TO: /opt/kbench}\n", "image": "image: shell.tar\nenv: {TO: /usr}\n"} {
		t.Run(name, func(t *testing.T) {
			p := imageProject(t, files{"shell.tar": newImage(t, nil, shellLayer(t)).ociArchive()})
			p.setUpWith(keys + "setup: ['touch $TO/half', 'echo it broke; exit 5']\n")
			contains(t, "stderr", p.inSpec(3, "runc", "true").Stderr, "setup 2 of 2", "status 5", "it broke", "network.setup")
			p.setUpWith(keys + "limits: {setup: {disk: 1MiB}}\nsetup: ['head -c 3000000 /dev/zero >$TO/big; sleep 60']\n")
			contains(t, "stderr", p.inSpec(3, "runc", "true").Stderr, "limits.setup.disk")
			p.setUpWith(keys + "setup: ['touch $TO/half hanging; sleep 60']\n")
			for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
				b := p.start("exec", "--spec", "kbench.yaml", "true")
				b.awaitHang()
				b.signal(signal)
				b.wait()
				must(t, harness.Await(10*time.Second*slowness, host.Residue))
			}
			lacks(t, "the list", p.run(0, "image", "ls").Stdout, "setup:")
			for _, pattern := range []string{"scratch/*", "containerd/*/snapshots/*/fs/usr/half"} {
				if left, _ := filepath.Glob(filepath.Join(host.StateDir(), "data", pattern)); len(left) > 0 {
					t.Errorf("left behind: %v", left)
				}
			}

			// Of three at once, one runs the setup and all get its result.
			p.setUpWith(keys + "setup: ['sleep 0.5; cat /proc/sys/kernel/random/uuid >$TO/id']\n")
			var all []*background
			for range 3 {
				all = append(all, p.start("exec", "--spec", "kbench.yaml", "sh", "-c", "cat $TO/id"))
			}
			ids, runs := map[string]bool{}, 0
			for _, b := range all {
				result := b.wait()
				ids[result.Stdout], runs = true, runs+strings.Count(result.Stderr, "running setup")
			}
			if len(ids) != 1 || ids[""] || runs != 1 {
				t.Errorf("%d runs gave %v", runs, ids)
			}
		})
	}
}

func TestSetupLostInARebootIsCollected(t *testing.T) {
	p := newProject(t, nil)
	draft := filepath.Join(host.StateDir(), "data/scratch/kbench-gone/1")
	must(t, os.MkdirAll(draft, 0o700))
	p.run(0, "gc")
	must(t, storedFiles())
}
