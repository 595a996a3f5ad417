// Package tests runs the Python client's tests against a real server, whose judge is scripted.
package tests

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/server"
)

const token = "0123456789abcdef"

// counter counts by any name.
type counter struct {
	mu     sync.Mutex
	counts map[string]int
}

// next returns how often name came before.
func (c *counter) next(name string) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.counts[name]++
	return c.counts[name] - 1
}

// judge reads a source as the outcomes of its tries, of which the last repeats. A record's log is its request.
type judge struct{ *counter }

func (j judge) Judge(ctx context.Context, _ string, request api.Request) (api.Outcome, error) {
	script := "faster"
	if source := request.Candidate.Source; source != nil {
		script = string(source.Data)
	}
	steps := strings.Fields(script)
	step := steps[min(j.next(request.Candidate.Name+script), len(steps)-1)]
	switch step {
	case "refuse":
		return api.Outcome{}, fault.Usage("mend it", "the spec is bad")
	case "fail":
		return api.Outcome{}, fault.Host("", "containerd is gone")
	case "hang":
		<-ctx.Done()
		return api.Outcome{}, ctx.Err()
	}
	echo, err := json.Marshal(request)
	r := &report.Record{Failure: &report.Failure{Log: new(string(echo))}}
	r.Conclude(report.Reason(step), "the message")
	if r.Reason == report.Faster {
		r.Correct, r.Estimate = new(true), report.Estimate{Speedup: new(2.5), Low: new(2.0), High: new(3.0)}
	}
	return api.Outcome{Record: r}, err
}

// rough lets each job under /rough/ meet every kind of trouble that a network has.
func rough(site http.Handler, seen *counter) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path, isRough := strings.CutPrefix(r.URL.Path, "/rough")
		if !isRough {
			site.ServeHTTP(w, r)
			return
		}
		r.URL.Path = path
		switch seen.next(path) {
		case 0:
			w.WriteHeader(http.StatusTooManyRequests)
		case 1:
			w.WriteHeader(http.StatusBadGateway)
		case 2: // the server accepts it, and is restarted without it
			server.WriteJSON(w, http.StatusOK, api.Job{State: api.Queued})
		case 4: // the job is done, and its answer is lost
			site.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		default:
			site.ServeHTTP(w, r)
		}
	})
}

func TestPythonClient(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	// Go would otherwise give its cached result after a change to them.
	sources, err := filepath.Glob("../*/*.py")
	must(err)
	for _, source := range sources {
		_, err := os.Stat(source)
		must(err)
	}
	dir := t.TempDir()
	must(os.WriteFile(filepath.Join(dir, "tokens"), []byte(token), 0o600))
	tokens, err := server.ReadTokens(filepath.Join(dir, "tokens"), t.Logf)
	must(err)
	seen := &counter{counts: map[string]int{}}
	queue, err := server.OpenQueue(judge{seen}, server.Options{Scratch: dir})
	must(err)
	defer func() { must(queue.Close()) }()
	site := server.New(queue, server.Access{Tokens: tokens})
	web := httptest.NewServer(rough(site, seen))
	defer web.Close()
	defer site.Stop()
	socket := filepath.Join(dir, "s")
	users, err := server.UsersOf("")
	must(err)
	listener, err := server.Listen(server.Address{Socket: socket}, users)
	must(err)
	go func() { _ = site.Serve(listener) }()

	python := exec.Command("python3", "-B", "-W", "error", "test_client.py")
	python.Env = append(os.Environ(), "PYTHONPATH=..", "KBENCH_SERVER=unix:"+socket, "KBENCH_TOKEN="+token, "TCP="+web.Listener.Addr().String())
	if out, err := python.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
}
