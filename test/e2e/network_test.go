package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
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

// server answers every request with text, and counts them.
func server(t *testing.T, text string) (address string, requests *atomic.Int64) {
	requests = new(atomic.Int64)
	s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = fmt.Fprint(w, text)
	}))
	t.Cleanup(s.Close)
	return s.Listener.Addr().String(), requests
}

// trusting returns the variable that makes the host believe a test server.
func (p project) trusting(s *httptest.Server) string {
	p.write(files{"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw}))})
	return "SSL_CERT_FILE=" + p.path("ca.pem")
}

func TestNetworkOfExec(t *testing.T) {
	untimed(t)
	eachRuntime(t, func(t *testing.T, runtime string) {
		listed, _ := server(t, "plain\n")
		unlisted, strays := server(t, "stray\n")
		secure := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // the task counts what comes back
			_, _ = w.Write(body)
		}))
		defer secure.Close()
		p := newProject(t, files{"policy.yaml": fmt.Sprintf("runtime: %s\nnetwork: {exec: [%q, %q], build: [%q]}", runtime, listed, secure.Listener.Addr(), unlisted)})
		result := p.finish(0, p.with([]string{p.trusting(secure)}, "exec", "--policy", "policy.yaml", "--out", "out", "sh", "-c", `
			curl -sS http://$0; head -c 8M /dev/zero | curl -sS --data-binary @- $2 | wc -c; curl -sS http://$1
			curl -s --noproxy '*' http://$0; echo direct $?
			echo routes $(cut -f2 /proc/net/route | grep -c '^00000000$'); ls /etc/resolv.conf 2>/dev/null || echo no DNS`, listed, unlisted, secure.URL))
		if want := "plain\n8388608\nkbench refused " + unlisted + ": it is not on the allowlist\ndirect 7\nroutes 0\nno DNS\n"; result.Stdout != want || strays.Load() != 0 {
			t.Errorf("want %q, got %s", want, result)
		}
		contains(t, "stderr", result.Stderr, "network.exec of the policy refused "+unlisted)
		task, allowed, refused := p.events("out", "task_start")[0], p.events("out", "connection_allowed"), p.events("out", "connection_refused")
		if len(allowed) != 2 || allowed[0]["target"] != listed || allowed[0]["task"] != task["task"] || len(refused) != 1 || refused[0]["target"] != unlisted {
			t.Errorf("allowed %v, refused %v", allowed, refused)
		}
		for script, status := range map[string]int{"exit 6": 6, "kill -9 $$": 137} {
			p.run(status, "exec", "--policy", "policy.yaml", "sh", "-c", script)
		}
		p.run(7, "exec", "--runtime", runtime, "curl", "-s", "http://"+listed) // off by default
	})
}

func TestNetworkOfBuildsNeverReachesWorkers(t *testing.T) {
	eachRuntime(t, func(t *testing.T, runtime string) {
		address, requests := server(t, "#define FETCHED 1\n")
		_, port, _ := strings.Cut(address, ":")
		p := chainProject(t, "policy: policy.yaml\nbuild: {command: 'curl -fsSo fetched.h http://"+address+" && gcc -O2 -shared -fPIC -include fetched.h $KBENCH_SOURCE -o $KBENCH_OUTPUT'}\n", files{
			"policy.yaml": fmt.Sprintf("runtime: %s\nnetwork: {setup: [%q], build: [%[2]q], exec: [%[2]q]}", runtime, address),
			"fast.c": "#include <arpa/inet.h>\n" + fast(once(`struct sockaddr_in to = {AF_INET, htons(`+port+`), {htonl(INADDR_LOOPBACK)}};
				if (!FETCHED || getenv("http_proxy") || !connect(socket(AF_INET, SOCK_STREAM, 0), (void *)&to, sizeof to)) abort()`)),
		})
		expect(t, p.judge([]string{"fast.c"}, "--out", "out")[0], report.Faster)
		for _, e := range p.events("out", "task_start") {
			if e["network"] != (e["role"] == "build") {
				t.Errorf("wrong network in %v", e)
			}
		}
		if logged := len(p.events("out", "connection_allowed")); logged == 0 || int64(logged) != requests.Load() {
			t.Errorf("%d requests, %d logged", requests.Load(), logged)
		}
		// What was built with a network is not an answer for a policy that has none.
		p.write(files{"policy.yaml": "runtime: " + runtime})
		if result := harness.Run(p.command("build", ".", "fast.c")); result.Status == 0 {
			t.Errorf("it built with no network: %s", result)
		}
	})
}

func wheel(t *testing.T) []byte {
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	for name, text := range (files{
		"greet.py":                             "def main():\n    print('hello from the index')\n",
		"greet-1.0.dist-info/METADATA":         "Metadata-Version: 2.1\nName: greet\nVersion: 1.0\n",
		"greet-1.0.dist-info/WHEEL":            "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		"greet-1.0.dist-info/entry_points.txt": "[console_scripts]\ngreet = greet:main\n",
		"greet-1.0.dist-info/RECORD":           "",
	}) {
		w, err := archive.Create(name)
		must(t, err)
		_, _ = fmt.Fprint(w, text) // Close reports a failure
	}
	must(t, archive.Close())
	return buffer.Bytes()
}

func TestSecretForAPrivateIndex(t *testing.T) {
	untimed(t)
	eachRuntimeInFull(t, func(t *testing.T, runtime string) {
		token, file := fmt.Sprint("token-", time.Now().UnixNano()), wheel(t)
		var basic atomic.Value
		var open atomic.Int64
		index := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch user, password, _ := r.BasicAuth(); {
			case user != "ci" || password != token:
				http.Error(w, "who are you", http.StatusUnauthorized)
			case r.URL.Path == "/simple/greet/":
				w.Header().Set("Content-Type", "text/html")
				_, _ = fmt.Fprintf(w, `<a href="https://%s/greet-1.0-py3-none-any.whl">greet</a>`, r.Host)
			case r.URL.Path == "/echo":
				basic.Store(strings.TrimPrefix(r.Header.Get("Authorization"), "Basic "))
				_, _ = fmt.Fprintln(w, "you sent", r.Header.Get("Authorization"), password)
			case r.URL.Path == "/hold":
				open.Add(1)
				<-r.Context().Done()
				open.Add(-1)
			default:
				_, _ = w.Write(file)
			}
		}))
		defer index.Close()
		p := imageProject(t, files{
			"requirements.txt": "greet==1.0\n",
			"policy.yaml": fmt.Sprintf("runtime: %s\nnetwork: {setup: [%q], exec: [%[2]q]}\nsecrets: [{url: %q, env: INDEX_TOKEN, username: ci}]",
				runtime, index.Listener.Addr(), index.URL),
		})
		p.setUpWith("policy: policy.yaml\nenv: {PYTHONPATH: /opt/kbench, INDEX: '" + index.URL + "'}\nsetup:\n" +
			"  - /usr/bin/python3 -m pip install --disable-pip-version-check --index-url $INDEX/simple --target /opt/kbench --upgrade -r requirements.txt\n" +
			"  - env >/opt/kbench/seen; curl -sS $INDEX/echo >>/opt/kbench/seen\n")
		env := []string{p.trusting(index), "INDEX_TOKEN=" + token}
		contains(t, "stderr", p.run(2, "exec", "--spec", "kbench.yaml", "true").Stderr, "$INDEX_TOKEN is empty", "--preserve-env=INDEX_TOKEN")
		result := p.finish(0, p.with(env, "exec", "--spec", "kbench.yaml", "--out", "out", "sh", "-c",
			"greet; cat /opt/kbench/seen; env; cat $SSL_CERT_FILE >trust; curl -sS -d x $INDEX/upload"))
		contains(t, "stdout", result.Stdout, "hello from the index", "you sent Basic ****", "POST is not among the methods")
		contains(t, "the audit log", p.read("out/events.jsonl"), `"secret":true`)
		hidden := []string{token, basic.Load().(string), "PRIVATE KEY"}
		lacks(t, "the output", result.Stdout+result.Stderr, hidden...)
		for _, dir := range []string{p.dir, filepath.Join(host.StateDir(), "data/setups"), filepath.Join(host.StateDir(), "run")} {
			must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.Type().IsRegular() {
					data, _ := os.ReadFile(path)
					lacks(t, path, string(data), hidden...)
				}
				return nil
			}))
		}

		b := p.startCommand(p.with(env, "exec", "--spec", "kbench.yaml", "sh", "-c", "curl -s $INDEX/hold"))
		b.await("the request", func() bool { return open.Load() == 1 })
		b.signal(syscall.SIGKILL)
		b.wait()
		must(t, harness.Await(5*time.Second*slowness, func() error {
			if open.Load() != 0 {
				return fmt.Errorf("access outlived the task")
			}
			return host.Residue()
		}))
	})
}

func TestSecretFilesAreWithheld(t *testing.T) {
	untimed(t)
	p := newProject(t, files{"tools/token": "hunter22\n", "policy.yaml": "network: {setup: [a.test]}\nsecrets: [{url: 'https://a.test', file: tools/token}]"})
	out := p.run(0, "exec", "--policy", "policy.yaml", "--toolchain", "tools", "-w", ".", "sh", "-c", "cat "+p.path("tools/token")+"; find .").Stdout
	contains(t, "stdout", out, "./policy.yaml", "./tools")
	lacks(t, "stdout", out, "hunter22", "token")
}
