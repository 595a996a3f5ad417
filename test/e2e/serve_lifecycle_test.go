package e2e

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// holdCPUs keeps every job from finishing, until release.
func holdCPUs(t *testing.T) (release func()) {
	var all []int
	for cpu := range 1024 {
		all = append(all, cpu)
	}
	held, err := lease.Host.Acquire(t.Context(), lease.Request{Resources: lease.CPUResources(all), Exclusive: true, Purpose: "testing"}, func([]lease.Request) {})
	must(t, err)
	t.Cleanup(held.Release)
	return held.Release
}

func checkOnly(r api.Request) api.Request {
	r.Options.CheckOnly = true
	return r
}

func expectJob(t *testing.T, job api.Job, reason report.Reason) {
	t.Helper()
	if job.State != api.Done {
		t.Fatalf("%s is %s: %+v", job.ID, job.State, job.Error)
	}
	expect(t, *job.Record, reason)
}

func TestServeSurvivesAKillAndDrains(t *testing.T) {
	p := quickProject(t, "", nil)
	right, broken := checkOnly(p.request(fast(""))), p.request("not C")
	s := p.serve("--out", "out", "--max-running", "1", "--max-queued", "2")
	first := s.job("PUT /v1/jobs/first?wait=300", right)
	expectJob(t, first, report.Correct)
	contains(t, "a second server", p.run(3, "serve", "--listen", s.address).Stderr, "already listening")

	// The kernel says who calls, and who may.
	curl := func(u user, status int) string {
		cmd := exec.Command("curl", "-sS", "--unix-socket", strings.TrimPrefix(s.address, "unix:"), "http://localhost/v1/jobs/first")
		return p.finish(status, p.as(u, cmd)).Stdout
	}
	contains(t, "root's job, to a member", curl(member, 0), "no such job")
	curl(outsider, 7)
	p.finish(1, p.as(member, exec.Command("head", "out/events.jsonl")))
	p.finish(1, p.as(member, exec.Command("head", "out/results.jsonl")))

	release := holdCPUs(t)
	s.job("PUT /v1/jobs/running", right)
	s.job("PUT /v1/jobs/queued", broken)
	s.call(http.StatusTooManyRequests, "PUT /v1/jobs/refused", right)
	s.Stop(syscall.SIGKILL)

	s = p.serveAt(s.address, "--out", "out")
	if again := s.job("PUT /v1/jobs/first", right); again.Record == nil || *again.Record.Seed != *first.Record.Seed {
		t.Errorf("the first job did not keep its record: %+v", again)
	}
	s.call(http.StatusConflict, "PUT /v1/jobs/queued", right)
	must(t, s.Cmd.Process.Signal(syscall.SIGTERM))
	must(t, harness.Await(time.Minute, func() error { return healthIs(s.address, http.StatusServiceUnavailable) }))
	s.call(http.StatusServiceUnavailable, "PUT /v1/jobs/late", right)
	release()
	expectJob(t, s.job("GET /v1/jobs/queued?wait=300", nil), report.BuildFailed)
	expectJob(t, s.job("GET /v1/jobs/running?wait=300", nil), report.Correct)
	metrics := s.call(http.StatusOK, "GET /metrics", nil)
	contains(t, "the metrics", metrics, `kbench_verdicts_total{reason="correct",verdict="keep"} 1`, `kbench_stage_seconds_count{stage="build"} 2`)
	lacks(t, "the metrics", metrics, "kbench_lease_held_seconds_total{kind=\"timing\"} 0\n")
	if status := s.Wait(); status != 0 {
		t.Errorf("the drain ended with status %d", status)
	}
	if _, err := os.Lstat(strings.TrimPrefix(s.address, "unix:")); err == nil {
		t.Error("the socket was left")
	}
	if records := parse(t, p.run(0, "report", "out", "--format", "jsonl").Stdout); len(records) != 3 {
		t.Errorf("the report has %d records, want 3", len(records))
	}
}

func healthIs(address string, want int) error {
	if status, text, err := (harness.Caller{Address: address}).Call("GET /healthz", nil); status != want {
		return fmt.Errorf("/healthz gives %d %s: %w", status, text, err)
	}
	return nil
}

// balance starts HAProxy with the shipped config in front of two servers, and returns its address.
func balance(t *testing.T, one, two string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	socket, err := listener.(*net.TCPListener).File()
	must(t, err)
	defer socket.Close()
	shipped, err := os.ReadFile("../../integrations/haproxy/haproxy.cfg")
	must(t, err)
	config := filepath.Join(t.TempDir(), "haproxy.cfg")
	text := strings.NewReplacer("127.0.0.1:8700", "fd@3", "127.0.0.1:8701", one, "127.0.0.1:8702", two).Replace(string(shipped))
	must(t, os.WriteFile(config, []byte(text), 0o600))
	cmd := exec.Command("/usr/sbin/haproxy", "-db", "-f", config)
	var log strings.Builder
	cmd.ExtraFiles, cmd.Stderr = []*os.File{socket}, &log
	must(t, cmd.Start())
	t.Cleanup(func() {
		if _, _ = cmd.Process.Kill(), cmd.Wait(); t.Failed() {
			t.Logf("HAProxy said:\n%s", &log)
		}
	})
	return listener.Addr().String()
}

func TestServeBehindALoadBalancer(t *testing.T) {
	const token, ids = "0123456789abcdef", 40
	p := quickProject(t, "", files{"tokens": "trainer " + token})
	var servers [2]served
	var direct [2]harness.Caller
	for i := range servers {
		servers[i] = p.serve("--listen", "127.0.0.1:0", "--token-file", "tokens")
		direct[i] = harness.Caller{Address: servers[i].Addresses[1], Token: token}
	}
	front := harness.Caller{Address: balance(t, direct[0].Address, direct[1].Address), Token: token}
	status := func(c harness.Caller, line string, body any) int {
		status, _, err := c.Call(line, body)
		must(t, err)
		return status
	}
	if got := status(harness.Caller{Address: front.Address}, "GET /v1/jobs/any", nil); got != http.StatusUnauthorized {
		t.Errorf("with no token: status %d", got)
	}

	// A job with no files fails at once, which is enough to see where it went.
	var held [2][]string
	for i := range ids {
		path := fmt.Sprint("/v1/jobs/", i)
		_, err := front.Job("PUT "+path+"?wait=60", api.Request{})
		must(t, err)
		if got, conflict := status(front, "GET "+path, nil), status(front, "PUT "+path, p.request("")); got != http.StatusOK || conflict != http.StatusConflict {
			t.Errorf("%s: a poll gives %d, and other content %d", path, got, conflict)
		}
		for j, c := range direct {
			if status(c, "GET "+path, nil) == http.StatusOK {
				held[j] = append(held[j], path)
			}
		}
	}
	if len(held[0]) == 0 || len(held[1]) == 0 || len(held[0])+len(held[1]) != ids {
		t.Fatalf("the servers hold %q", held)
	}

	// KernelGYM has the id in the body, which may be larger than the balancer's buffer. A task with other content is refused by the server that has its id.
	for i := range ids {
		task := struct {
			ID        string `json:"task_id"`
			Reference string `json:"reference_code"`
			Kernel    string `json:"kernel_code"`
		}{fmt.Sprint(i), "pass", strings.Repeat("#", i*1000)}
		if got := status(front, "POST /evaluate", task); got != http.StatusConflict {
			t.Errorf("the task %d gives %d", i, got)
		}
	}

	// Once a server has left, the other takes its ids and keeps its own.
	if status := servers[0].Stop(syscall.SIGTERM); status != 0 {
		t.Errorf("the drain ended with status %d", status)
	}
	must(t, harness.Await(time.Minute, func() error {
		if got := status(front, "GET "+held[0][0], nil); got != http.StatusNotFound {
			return fmt.Errorf("an id of the server that left gives %d", got)
		}
		return nil
	}))
	_, err := front.Job("GET "+held[1][0], nil)
	must(t, err)
	job, err := front.Job("PUT "+held[0][0]+"?wait=300", checkOnly(openAPIExample(t)))
	must(t, err)
	expectJob(t, job, report.Correct)
}

func openAPIExample(t *testing.T) (r api.Request) {
	document, err := openapi3.NewLoader().LoadFromFile("../../schemas/openapi.yaml")
	must(t, err)
	text, err := json.Marshal(document.Paths.Value("/v1/jobs/{id}").Put.RequestBody.Value.Content.Get("application/json").Example)
	must(t, err)
	must(t, json.Unmarshal(text, &r))
	return r
}

// The guest has the shipped unit. It boots no target, so the unit must not wait for one.
func TestGuestServesFromItsUnit(t *testing.T) {
	needGuest(t)
	p := newProject(t, nil)
	must(t, os.Symlink(host.Binary, "/usr/bin/kbench"))
	must(t, harness.WriteFiles("/", files{
		"etc/group":          fmt.Sprintf("root:x:0:\nkbench:x:%d:\n", serverGroup),
		"etc/default/kbench": strings.Join(host.Env(), "\n") + "\nKBENCH_SERVE_FLAGS=\"--out " + p.path("out") + " --drain 1m\"\n",
		"run/systemd/system/kbench.service.d/guest.conf": "[Unit]\nDefaultDependencies=no\n[Service]\nStandardOutput=file:/dev/console\n",
	}))
	systemctl(t, "start", "kbench") // which returns once the server says that it is ready
	curl := exec.Command("curl", "-sS", "--unix-socket", strings.TrimPrefix(api.DefaultAddress, "unix:"), "http://localhost/healthz")
	contains(t, "/healthz, to a member", p.finish(0, p.as(member, curl)).Stdout, `"ok"`)
	systemctl(t, "stop", "kbench")
	contains(t, "the unit", systemctl(t, "show", "-p", "Result,ActiveState", "kbench"), "Result=success", "ActiveState=inactive")
}
