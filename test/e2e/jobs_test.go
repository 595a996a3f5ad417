package e2e

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/test/harness"
)

// inShell returns a script that has kbench's environment, and its path as $0.
func (p project) inShell(script string, args ...string) *exec.Cmd {
	cmd := p.command()
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", script, cmd.Path}, args...)
	return cmd
}

func (b *background) awaitNewDaemon(killed []int) {
	b.t.Helper()
	b.await("another daemon", func() bool {
		if now := host.Processes("__daemon"); len(now) != 1 || slices.Contains(killed, now[0]) {
			return false
		}
		conn, err := net.Dial("unix", filepath.Join(host.StateDir(), "run/containerd.sock"))
		return err == nil && conn.Close() == nil
	})
}

func awaitNoDaemon(t *testing.T) {
	must(t, harness.Await(30*time.Second*slowness, func() error {
		if left := host.Processes("__daemon"); len(left) > 0 {
			return fmt.Errorf("the daemon %v stays", left)
		}
		return nil
	}))
}

// job is a cgroup with one CPU, as a batch system makes. Its processes are in leaf.
type job struct{ name, leaf string }

func newJob(t *testing.T, cpu int) job {
	name := fmt.Sprintf("job-%d-%d", os.Getpid(), cpu)
	var dir, leaf string
	if cgroup.Unified() {
		dir, leaf = "/sys/fs/cgroup/"+name, "/sys/fs/cgroup/"+name+"/step"
		must(t, os.WriteFile("/sys/fs/cgroup/cgroup.subtree_control", []byte("+cpuset"), 0))
		must(t, os.MkdirAll(leaf, 0o755))
	} else {
		own, err := os.ReadFile("/proc/self/cpuset")
		must(t, err)
		dir = filepath.Join("/sys/fs/cgroup/cpuset", strings.TrimSpace(string(own)), name)
		leaf = dir
		must(t, os.Mkdir(dir, 0o755))
		nodes, err := os.ReadFile(filepath.Dir(dir) + "/cpuset.mems")
		must(t, err)
		must(t, os.WriteFile(dir+"/cpuset.mems", nodes, 0))
	}
	t.Cleanup(func() {
		must(t, harness.Await(30*time.Second*slowness, func() error { return errors.Join(os.RemoveAll(leaf), os.RemoveAll(dir)) }))
	})
	must(t, os.WriteFile(dir+"/cpuset.cpus", []byte(strconv.Itoa(cpu)), 0))
	return job{name, leaf}
}

func (j job) start(p project, args ...string) *background {
	return p.startCommand(p.inShell(`echo $$ >`+j.leaf+`/cgroup.procs && exec "$0" "$@"`, args...))
}

// holds returns those of pids that are in the job.
func (j job) holds(pids []int) []int {
	return slices.DeleteFunc(pids, func(pid int) bool {
		groups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
		return !regexp.MustCompile(j.name + `\b`).Match(groups)
	})
}

// expectJobsApart runs two jobs on one daemon, and kills all of the first while the second is at work.
func expectJobsApart(t *testing.T, runtime string) {
	cores, err := lease.Cores()
	must(t, err)
	cpus := lease.Threads(cores)
	awaitNoDaemon(t)
	first, second, p := newJob(t, cpus[0]), newJob(t, cpus[1]), newProject(t, nil)
	waits := []string{"exec", "--timeout", "10m", "--runtime", runtime, "--", "sh", "-c", "touch hanging; read -r word; echo $word; exit 7"}
	doomed := first.start(p, waits...)
	mark := doomed.awaitHang()
	survivor := second.start(p, waits...)
	survivor.awaitHang(mark)

	daemons := first.holds(host.Processes("__daemon"))
	for _, j := range []job{first, second} {
		if len(j.holds(host.Tasks(""))) == 0 || len(j.holds(host.Processes("-namespace"))) != 1 {
			t.Fatalf("%s lacks its task or its shim", j.name)
		}
	}
	doomed.suspend() // or it might start a daemon in its last moment
	kill(t, slices.Concat(daemons, first.holds(slices.Concat(host.Processes(""), host.Tasks(""))), []int{doomed.cmd.Process.Pid}))
	doomed.wait()
	survivor.awaitNewDaemon(daemons)
	survivor.send("alive")
	if result := survivor.wait(); result.Status != 7 || result.Stdout != "alive\n" {
		t.Error(result)
	}
	p.run(0, "gc")
}

func TestJobsThatShareADaemonKeepTheirOwnCgroups(t *testing.T) {
	untimed(t)
	eachRuntimeInFull(t, expectJobsApart)
}

func TestADaemonInAnotherMountNamespaceIsExplained(t *testing.T) {
	untimed(t)
	p := newProject(t, nil)
	run := p.start("exec", "--", "sh", "-c", "touch hanging; cat")
	run.awaitHang()
	contains(t, "stderr", p.finish(3, p.inShell(`exec unshare --mount "$0" exec -- true`)).Stderr, "another mount namespace", "--state-dir")
	must(t, run.stdin.Close())
	if result := run.wait(); result.Status != 0 {
		t.Error(result)
	}
}

// withEchoingKbench puts a kbench on the PATH that lists GPUs as the real one does, and otherwise prints its arguments.
func (p *gpuProject) withEchoingKbench() {
	p.write(files{"path/kbench": "#!/bin/sh\n[ \"$1\" != gpu ] || exec " + host.Binary + " \"$@\"\necho \"$@\"\n"})
	must(p.t, os.Chmod(p.path("path/kbench"), 0o755))
	p.env = append(p.env, "PATH="+p.path("path")+":"+os.Getenv("PATH"))
}

func TestTheSlurmScriptNamesItsGPUAndItsOwnDaemon(t *testing.T) {
	untimed(t)
	p := newGPUProject(t)
	p.withEchoingKbench()
	p.write(files{"kbench.sbatch": string(readShipped(t, "integrations/slurm/kbench.sbatch"))})
	cores, err := lease.Cores()
	must(t, err)
	for gpu, cpu := range lease.Threads(cores)[:2] {
		script := fmt.Sprintf("SLURM_ARRAY_TASK_ID=1 SHARDS=2 CUDA_VISIBLE_DEVICES=%d taskset -c %d bash kbench.sbatch run out .", gpu, cpu)
		contains(t, "the command", p.finish(0, p.inShell(script)).Stdout,
			fmt.Sprintf("--address builtin --state-dir %s/cpu%d ", host.StateDir(), cpu), fmt.Sprintf("--gpus GPU-5741d1-%d ", gpu))
	}
}

func TestTheKubernetesJobTakesOnlyThePodsGPU(t *testing.T) {
	untimed(t)
	type container struct{ Args []string }
	var manifest struct {
		Spec struct {
			Template struct {
				Spec struct {
					InitContainers []container `yaml:"initContainers"`
					Containers     []container
				}
			}
		}
	}
	must(t, yaml.Unmarshal(readShipped(t, "integrations/kubernetes/job.yaml"), &manifest))
	pod := manifest.Spec.Template.Spec
	p := newGPUProject(t)
	p.withEchoingKbench()
	p.env = append(p.env, "NVIDIA_VISIBLE_DEVICES=void", "JOB_COMPLETION_INDEX=1", "SHARDS=4")
	run := func(status int, c container) harness.Result {
		return p.finish(status, p.inShell(strings.ReplaceAll(c.Args[0], "/gpu/", p.dir+"/")))
	}

	contains(t, "stderr", run(1, pod.InitContainers[0]).Stderr, "sees several GPUs")
	p.set("hidden", 0, 1) // as from a container that is not privileged
	p.set("hidden", 1, 1)
	p.set("hidden", 3, 1)
	run(0, pod.InitContainers[0])
	contains(t, "the command", run(0, pod.Containers[0]).Stdout, "--shard 2/4 ", "--gpus GPU-5741d1-2 ")
	contains(t, "stderr", p.run(3, "run", ".", "fast.cu", "--gpus", "void").Stderr, "kbench gpu --uuids")
}
