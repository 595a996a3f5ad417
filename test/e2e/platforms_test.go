package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// Debian keeps the settings of nvcc and of Java in /etc, and links to them from beside the programs.
func TestTasksSeeTheSettingsOfCompilersAndNoOthers(t *testing.T) {
	untimed(t)
	p := apart(t)
	p.write(files{"etc/nvcc.profile": "nvcc\n", "etc/java-99-openjdk/security/java.security": "java\n", "etc/maven/settings.xml": "password\n", "toolkit/.keep": ""})
	for link, target := range map[string]string{"a": "nvcc.profile", "b": "java-99-openjdk/security/java.security", "c": "maven/settings.xml"} {
		must(t, os.Symlink("/etc/"+target, p.path("toolkit/"+link)))
	}
	result := p.finish(0, p.inShell(`exec unshare --mount sh -ec '
		mount -t overlay -o lowerdir=etc:/etc test /etc
		for runtime in runc runsc; do
			"$0" exec --runtime $runtime --toolchain toolkit -- sh -c "cat $PWD/toolkit/? || true"
		done' "$0"`))
	if result.Stdout != "nvcc\njava\nnvcc\njava\n" {
		t.Error(result)
	}
}

func TestAWorkerOnADesktopsGPU(t *testing.T) {
	p := newGPUProject(t)
	p.set("foreign", 0, os.Getpid())
	p.set("draws", 0, 1)
	// Triton links its launcher in the same way.
	p.write(files{"links.cu": harness.OnGPU(1, once(`if (system("echo 'int cuInit(unsigned); int main(void) { return cuInit(0); }' | gcc -xc - -lcuda -o /tmp/launcher")) abort()`))})
	r := p.judge([]string{"links.cu"}, "--gpus", "0")[0]
	expect(t, r, report.Faster)
	contains(t, "the warnings", fmt.Sprint(r.Warnings), "draws a screen")
}

func TestAGPUThatIsNotIdleMayBeAllowed(t *testing.T) {
	p := newGPUProject(t)
	p.set("foreign", 0, os.Getpid())
	contains(t, "the list", p.run(0, "gpu").Stdout, "--gpu-allow processes")
	contains(t, "stderr", p.run(2, "run", ".", "fast.cu", "--gpu-allow", "all").Stderr, "processes, memory, load")
	r := p.judge([]string{"fast.cu"}, "--gpus", "0", "--gpu-allow", "processes")[0]
	expect(t, r, report.Faster)
	contains(t, "the warnings", fmt.Sprint(r.Warnings), fmt.Sprint("timed although GPU 0 (Stand-in 0) is in use by process ", os.Getpid()))
}
