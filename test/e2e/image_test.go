package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

func TestImageWithACompiler(t *testing.T) {
	r := newRegistry(t)
	image := newImage(t, []string{"PATH=/opt/tools/bin:/usr/bin", "C_INCLUDE_PATH=/opt/tools/include", "FLAVOUR=image"}, shellLayer(t), compilerLayer(t))
	name := r.push("team/gcc", image)
	p := imageProject(t, files{
		"kbench.yaml": harness.ChainSpec + smallArenas + "min_speedup: 2\nimage: " + name + "\nsetup: ['echo \"#define FROM_SETUP 1\" >/usr/include/from_setup.h']\n",
		"reference.c": harness.Chain(8, ""), "docker/config.json": dockerConfig(r.address, registryPassword),
		"fast.c": "#include <only_in_image.h>\n#include <from_setup.h>\n" + fast(once(
			`if (strcmp(getenv("FLAVOUR"), "image") || !access("/usr/bin/apt-get", F_OK) || access("/usr/include/from_setup.h", R_OK) || creat("/mark", 0666) >= 0) abort()`)),
	})
	for _, runtime := range harness.Runtimes {
		result := p.finish(0, p.with([]string{"DOCKER_CONFIG=" + p.path("docker")}, "run", ".", "fast.c", "--runtime", runtime, "--out", runtime))
		if fetched := strings.Contains(result.Stderr, "pulling"); fetched != (runtime == "runc") || fetched != strings.Contains(result.Stderr, "running setup") {
			t.Errorf("only the first run should pull and set up: %s", result)
		}
		r.stop() // the second run is offline
		var run report.Run
		must(t, json.Unmarshal([]byte(p.read(runtime+"/run.json")), &run))
		if run.Images["worker"] != image.digest() || run.Versions["compiler"] != "/opt/tools/bin/cc" {
			t.Errorf("run.json has %v and %v", run.Images, run.Versions)
		}
		for _, e := range p.events(runtime, "task_start") {
			if (e["image"] == image.digest()) == (e["role"] == "verifier") {
				t.Errorf("wrong image in %v", e)
			}
		}
	}
	// The same source, in an image without that header, must not come from the cache.
	p.write(files{"kbench.yaml": harness.ChainSpec + "image: " + name + "\n"})
	contains(t, "the build", p.run(1, "build", ".", "fast.c").Stdout, "from_setup.h")
}

func TestImagePull(t *testing.T) {
	untimed(t)
	r, layer := newRegistry(t), shellLayer(t)
	first, second := newImage(t, []string{"V=1"}, layer), newImage(t, []string{"V=2"}, layer)
	name := r.push("team/shell", first)
	p := imageProject(t, files{
		"good/config.json": dockerConfig(r.address, registryPassword), "bad/config.json": dockerConfig(r.address, "guess"), "torn/config.json": "{",
	})
	as := func(config string, status int, args ...string) harness.Result {
		t.Helper()
		return p.finish(status, p.with([]string{"DOCKER_CONFIG=" + p.path(config)}, args...))
	}
	version := func(name, want string) {
		t.Helper()
		if got := as("good", 0, "exec", "--image", name, "sh", "-c", "echo $V").Stdout; got != want+"\n" {
			t.Errorf("%s is version %q, want %s", name, got, want)
		}
	}
	for _, config := range []string{"none", "bad"} {
		result := as(config, 3, "image", "pull", name)
		contains(t, "stderr", result.Stderr, "refused the login", "docker login "+r.address)
		lacks(t, "stderr", result.Stderr, "retrying")
	}
	contains(t, "stderr", as("torn", 3, "image", "pull", name).Stderr, "cannot read Docker's credentials")
	contains(t, "stderr", as("good", 2, "image", "pull", r.address+"/Team/shell").Stderr, "is not an image's name")
	contains(t, "stderr", as("good", 2, "image", "pull", name+"x").Stderr, "has no image")
	contains(t, "stderr", as("good", 2, "image", "pull", r.push("team/other", newImageFor(t, "s390x", nil, layer))).Stderr, "is not for linux/")

	version(r.address+"/team/shell@"+first.digest(), "1")
	contains(t, "stdout", as("good", 0, "image", "pull", name).Stdout, first.digest())
	r.push("team/shell", second)
	version(name, "1") // a stored tag moves only when asked
	as("good", 0, "image", "pull", name)

	r.stop()
	version(name, "2")
	version(r.address+"/team/shell@"+second.digest(), "2")
	offline := as("good", 3, "image", "pull", name).Stderr
	contains(t, "stderr", offline, "after 3 attempts", "connection refused", "kbench image import")
	listed := p.run(0, "image", "ls").Stdout
	contains(t, "the list", listed, name, first.digest(), second.digest())
	lacks(t, "the list", listed, "team/other", "verifier")
	contains(t, "stderr", p.run(2, "image", "rm", name, "absent").Stderr, `no image "absent"`)
	p.run(0, "image", "rm", name)
	lacks(t, "the list", p.run(0, "image", "ls", "--json").Stdout, second.digest())
}

// The pull goes through a gateway that fails once and is slow, with the login of the user who ran sudo.
func TestImagePullUnderSudoWithRetries(t *testing.T) {
	untimed(t)
	r := newRegistry(t)
	r.push("team/shell", newImage(t, nil, shellLayer(t)))
	var broken atomic.Bool
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.address})
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if isBlob := strings.Contains(request.URL.Path, "/blobs/"); isBlob && !broken.Swap(true) {
			http.Error(w, "try later", http.StatusBadGateway)
			return
		} else if isBlob {
			time.Sleep(700 * time.Millisecond)
		}
		forward.ServeHTTP(w, request)
	}))
	defer gateway.Close()
	address := gateway.Listener.Addr().String()
	home, err := os.MkdirTemp(host.Dir, "home")
	must(t, err)
	must(t, harness.WriteFiles(home, files{
		".docker/config.json": fmt.Sprintf(`{"credHelpers": {%q: "test"}}`, address),
		".local/bin/docker-credential-test": fmt.Sprintf("#!/bin/sh\nid -u >\"$HOME/ran\"\necho '{\"Username\": %q, \"Secret\": %q}'\n",
			registryUser, registryPassword),
	}))
	must(t, os.Chmod(filepath.Join(home, ".local/bin/docker-credential-test"), 0o755))
	must(t, os.Chown(home, 1234, 1234))
	p := imageProject(t, nil)
	result := p.finish(0, p.with([]string{"SUDO_UID=1234", "SUDO_GID=1234", "SUDO_HOME=" + home}, "image", "pull", address+"/team/shell:v1"))
	contains(t, "stderr", result.Stderr, "retrying the pull", "B of ")
	if ran, _ := os.ReadFile(home + "/ran"); string(ran) != "1234\n" {
		t.Errorf("the helper ran as %q", ran)
	}
}

func TestImageArchives(t *testing.T) {
	untimed(t)
	layer := shellLayer(t)
	one, two := newImage(t, []string{"V=1"}, layer), newImage(t, []string{"V=2"}, layer)
	p := imageProject(t, files{
		"oci.tar": one.ociArchive(), "docker.tar.gz": two.dockerArchive("images.test/saved:v2"), "torn.tar": one.ociArchive()[:4000],
		"tools/bin/hello": "#!/bin/sh\necho hello\n",
	})
	must(t, os.Chmod(p.path("tools/bin/hello"), 0o755))
	version := func(name, want string, imports bool) {
		t.Helper()
		if got := p.run(0, "exec", "--image", name, "sh", "-c", "echo $V"); got.Stdout != want+"\n" || strings.Contains(got.Stderr, "importing") != imports {
			t.Errorf("%s: want version %s, got %s", name, want, got)
		}
	}
	version("oci.tar", "1", true)
	version("./oci.tar", "1", false)
	p.write(files{"oci.tar": two.ociArchive()})
	version("oci.tar", "2", true)
	version("docker.tar.gz", "2", true)
	lacks(t, "the list", p.run(0, "image", "ls").Stdout, "images.test", one.digest())

	contains(t, "stdout", p.run(0, "image", "import", "docker.tar.gz").Stdout, "images.test/saved:v2 sha256:")
	contains(t, "stderr", p.run(2, "image", "import", "oci.tar").Stderr, "has no name")
	p.run(0, "image", "import", "oci.tar", "images.test/named:v1")
	contains(t, "stderr", p.run(2, "image", "import", "torn.tar", "images.test/named:v1").Stderr, "not a whole OCI or Docker archive")
	contains(t, "stderr", p.run(2, "exec", "--image", "absent.tar", "true").Stderr, "no such file")
	p.run(0, "image", "rm", "oci.tar")
	version("images.test/named:v1", "2", false)

	for _, runtime := range harness.Runtimes {
		out := p.run(0, "exec", "--runtime", runtime, "--image", "images.test/saved:v2", "--toolchain", "tools", "-e", "V=3", "sh", "-c",
			"id -u; hello; echo $V; touch /mark /usr/bin/mark 2>/dev/null || echo read-only").Stdout
		if out != "60802\nhello\n3\nread-only\n" {
			t.Errorf("%s: %q", runtime, out)
		}
	}
	// The mount point of that toolchain went with its task's snapshot.
	lacks(t, "the next root", p.run(0, "exec", "--image", "images.test/saved:v2", "ls", "-R", "/tmp", "/usr").Stdout, "tools", "mark")

	// A run keeps its image even if that is removed, and its snapshots go even after kill -9.
	b := p.start("exec", "--image", "images.test/saved:v2", "sh", "-c", "touch hanging; sleep 60")
	b.awaitHang()
	p.run(0, "image", "rm", "--all")
	if storedFiles() == nil {
		t.Error("the image was taken from under its task")
	}
	b.signal(syscall.SIGKILL)
	b.wait()
	must(t, harness.Await(10*time.Second*slowness, storedFiles))
}

func TestImageOfAUsersVerifier(t *testing.T) {
	image := newImage(t, []string{"CORRECT=true"}, shellLayer(t))
	p := imageProject(t, files{"judge.tar": image.ociArchive(), "fast.c": fast(""), "judge.sh": `! touch /mark && [ ! -e /usr/bin/gcc ] &&
		if [ "$(cat $1/got/y | md5sum)" = "$(cat $1/want/y | md5sum)" ]; then echo "{\"correct\": $CORRECT}"; else echo '{"correct": false}'; fi`})
	p.setUpWith("setup: ['true']\nverifier: {command: [sh, judge.sh], image: judge.tar}\n")
	expect(t, p.judge([]string{"fast.c"}, "--out", "out")[0], report.Faster)
	for _, e := range p.events("out", "task_start") {
		if (e["image"] == image.digest()) != (e["role"] == "judge") {
			t.Errorf("wrong image in %v", e)
		}
	}
}

func TestImageUnderASystemDaemon(t *testing.T) {
	untimed(t)
	p := newProject(t, files{"shell.tar": newImage(t, nil, shellLayer(t)).ociArchive()})
	socket, stop, err := host.StartContainerd()
	must(t, err)
	defer stop()

	address, _ := server(t, "fetched")
	p.write(files{"policy.yaml": "network: {setup: ['" + address + "']}"})
	p.setUpWith("image: shell.tar\npolicy: policy.yaml\nsetup: ['wget -qO /made http://" + address + "']\n")
	for _, first := range []bool{true, false} {
		result := p.run(0, "exec", "--address", socket, "--spec", "kbench.yaml", "cat", "/made")
		if result.Stdout != "fetched" || strings.Contains(result.Stderr, "running setup") != first {
			t.Errorf("got %s", result)
		}
	}
	p.run(0, "image", "rm", "--all", "--address", socket)
	if left, _ := filepath.Glob(filepath.Dir(socket) + "/root/*/snapshots/*"); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}

// overlayfs cannot keep its upper layers on another overlay, which is the root of many CI jobs.
func TestImageWithoutOverlayfs(t *testing.T) {
	untimed(t)
	p := newProject(t, files{"shell.tar": newImage(t, nil, shellLayer(t)).ociArchive(), "l/config.yaml": "", "u/.keep": "", "w/.keep": ""})
	dir, err := os.MkdirTemp("/tmp", "kb")
	must(t, err)
	must(t, syscall.Mount("overlay", dir, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", p.path("l"), p.path("u"), p.path("w"))))
	other := &harness.Host{Binary: host.Binary, Dir: dir}
	t.Cleanup(func() {
		must(t, harness.Await(15*time.Second*slowness, func() error {
			if left := other.Processes(""); len(left) > 0 {
				return fmt.Errorf("still running: %v", left)
			}
			return other.Residue()
		}))
		must(t, syscall.Unmount(dir, syscall.MNT_DETACH))
		must(t, os.Remove(dir))
	})
	p.write(files{"kbench.yaml": harness.ChainSpec + "image: shell.tar\nsetup: ['echo made >/made']\n", "reference.c": ""})
	result := p.finish(0, other.Command(p.dir, "exec", "--spec", "kbench.yaml", "cat", "/made"))
	contains(t, "the output", result.Stderr+result.Stdout, "each task copies the whole image", "\nmade\n")
}
