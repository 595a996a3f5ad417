package main

import (
	"crypto/rand"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/test/harness"
)

// seconds runs a command that must succeed.
func seconds(cmd *exec.Cmd) float64 {
	result := harness.Run(cmd)
	if result.Status != 0 {
		panic(result)
	}
	return result.Took.Seconds()
}

const importNoOp = `cd "$1"
echo 'int main(void) { return 0; }' | gcc -static -x c - -o true
tar -cf layer.tar true
printf '{"os": "linux", "architecture": "` + runtime.GOARCH + `", "rootfs": {"type": "layers", "diff_ids": ["sha256:%.64s"]}}' "$(sha256sum layer.tar)" >config.json
echo '[{"Config": "config.json", "RepoTags": ["localhost/no-op:1"], "Layers": ["layer.tar"]}]' >manifest.json
tar -c manifest.json config.json layer.tar | ctr -a "$2" -n "$3" images import -`

// nerdctl returns a timer of one no-op container, from a one-file image in a containerd of its own.
func (b *bench) nerdctl() (noOp func() float64, stop func()) {
	socket, stopDaemon, err := b.StartContainerd()
	must(err)
	dir, namespace := b.project(nil), "bench"+rand.Text()
	command := func(args ...string) *exec.Cmd {
		return exec.Command(built("nerdctl/nerdctl"), slices.Concat([]string{"--address", socket, "--namespace", namespace,
			"--data-root", dir + "/data", "--cni-netconfpath", dir + "/cni", "--cgroup-manager", "cgroupfs"}, args)...)
	}
	stop = func() {
		stopDaemon()
		for _, group := range cgroup.Find(namespace) {
			must(os.Remove(group))
		}
	}
	defer func() {
		if noOp == nil {
			stop()
		}
	}()
	seconds(exec.Command("sh", "-ec", importNoOp, "sh", dir, socket, namespace))
	run := func() float64 {
		return seconds(command("run", "--rm", "--net", "none", "--pull", "never", "localhost/no-op:1", "/true"))
	}
	run() // to warm the caches
	return run, stop
}

// overhead alternates kbench with nerdctl, so that both meet the same noise.
func (b *bench) overhead() {
	noOp, stop := b.nerdctl()
	defer stop()
	var plain, verdicts, execs []float64
	for range 5 {
		for range 6 {
			plain = append(plain, noOp())
		}
		dir, paths := b.chains(30)
		_, batch := b.evaluate(dir, paths, "--cache", filepath.Join(dir, "cache"))
		verdicts = append(verdicts, batch.Took.Seconds()/30)
	}
	b.atMost("a verdict in a cold batch / three nerdctl runs", 0.8, median(verdicts), 3*median(plain))

	plain = nil
	for range 31 {
		plain, execs = append(plain, noOp()), append(execs, seconds(b.Command(b.Dir, "exec", "--", "true")))
	}
	b.atMost("exec -- true / one nerdctl run", 0.7, median(execs), median(plain))
}
