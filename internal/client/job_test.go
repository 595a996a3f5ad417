package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// script is a server that gives its answers in turn, and repeats the last.
type script struct {
	answers []http.HandlerFunc

	mu      sync.Mutex
	methods []string
	paths   []string
}

func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	s.mu.Lock()
	answer := s.answers[min(len(s.methods), len(s.answers)-1)]
	s.methods, s.paths = append(s.methods, r.Method), append(s.paths, r.URL.Path)
	s.mu.Unlock()
	answer(w, r)
}

// expect checks the requests so far, which must all be about one job.
func (s *script) expect(t *testing.T, methods string) {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	if strings.Join(s.methods, " ") != methods || len(slices.Compact(slices.Clone(s.paths))) != 1 {
		t.Errorf("want %s, got %v at %v", methods, s.methods, s.paths)
	}
}

func serve(t *testing.T, config Config, answers ...http.HandlerFunc) (*Client, *script) {
	s := &script{answers: answers}
	server := httptest.NewUnstartedServer(s)
	server.Config.SetKeepAlivesEnabled(false) // or else net/http would repeat some requests itself
	server.Start()
	t.Cleanup(server.Close)
	config.Address = server.Listener.Addr().String()
	c, err := New(config)
	must(t, err)
	return c, s
}

func status(code int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(code)
		_, _ = io.WriteString(w, body)
	}
}

var (
	queued  = status(200, `{"state": "queued"}`)
	done    = status(200, `{"state": "done", "notes": ["fine"]}`)
	full    = status(429, `{"message": "the queue is full", "cause": "host"}`)
	stopped = status(503, `{"message": "the server is stopping", "cause": "host"}`)
	unknown = status(404, `{"message": "no such job", "cause": "request"}`)
)

func dropped(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func TestAJobKeepsItsIDThroughEveryKindOfDelay(t *testing.T) {
	t.Parallel()
	var waits []string
	c, s := serve(t, Config{Waiting: func(why string) { waits = append(waits, why) }},
		dropped, full, stopped, queued, status(502, "<html>"), dropped, unknown, queued, queued, done)
	outcome, err := c.Do(t.Context(), api.Request{})
	if err != nil || !slices.Equal(outcome.Notes, []string{"fine"}) || len(waits) != 2 {
		t.Errorf("%+v, %v, after %q", outcome, err, waits)
	}
	s.expect(t, "PUT PUT PUT PUT GET GET GET PUT GET GET")
}

func TestAFullQueueOutlastsThePatience(t *testing.T) {
	t.Parallel()
	c, _ := serve(t, Config{Patience: time.Nanosecond}, full, full, done)
	_, err := c.Do(t.Context(), api.Request{})
	must(t, err)
}

func TestErrorsKeepTheirCause(t *testing.T) {
	t.Parallel()
	for want, c := range map[string]struct {
		answers []http.HandlerFunc
		isUsage bool
	}{
		"no such key; remove it":    {[]http.HandlerFunc{status(400, `{"message": "no such key", "hint": "remove it", "cause": "request"}`)}, true},
		"needs a token":             {[]http.HandlerFunc{status(401, "")}, true},
		"too large":                 {[]http.HandlerFunc{status(413, "<html>")}, true},
		"no disk":                   {[]http.HandlerFunc{status(200, `{"state": "failed", "error": {"message": "no disk", "cause": "host"}}`)}, false},
		"as cancelled":              {[]http.HandlerFunc{status(200, `{"state": "cancelled"}`)}, false},
		"the server is stopping":    {[]http.HandlerFunc{stopped}, false},
		"cannot reach":              {[]http.HandlerFunc{queued, dropped}, false},
		`status 200, "<html>"`:      {[]http.HandlerFunc{status(200, "<html>")}, false},
		"status 307":                {[]http.HandlerFunc{http.RedirectHandler("/elsewhere", http.StatusTemporaryRedirect).ServeHTTP, done}, false},
		"has lost the job 4 times;": {slices.Repeat([]http.HandlerFunc{queued, unknown}, 4), false},
	} {
		client, _ := serve(t, Config{Patience: time.Millisecond}, c.answers...)
		if _, err := client.Do(t.Context(), api.Request{}); err == nil || !strings.Contains(fault.Describe(err), want) || fault.IsUsage(err) != c.isUsage {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestAnInterruptionCancelsTheJob(t *testing.T) {
	t.Parallel()
	interrupted := errors.New("interrupted")
	for methods, before := range map[string][]http.HandlerFunc{"PUT DELETE": nil, "PUT GET DELETE": {queued}} {
		ctx, cancel := context.WithCancelCause(t.Context())
		interrupt := func(w http.ResponseWriter, r *http.Request) {
			cancel(interrupted)
			if r.Method == http.MethodGet {
				<-r.Context().Done()
			}
			queued(w, r)
		}
		c, s := serve(t, Config{}, append(before, interrupt, status(200, `{"state": "cancelled"}`))...)
		if _, err := c.Do(ctx, api.Request{}); !errors.Is(err, interrupted) {
			t.Error(err)
		}
		s.expect(t, methods)
	}
}

func TestAUnixSocketAndAToken(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	c, err := New(Config{Address: "unix:" + path, Token: "abc"})
	must(t, err)
	if _, err := c.Do(t.Context(), api.Request{}); !errors.Is(err, os.ErrNotExist) || c.Ping(t.Context()) == nil { // at once, with no second try
		t.Fatal(err)
	}
	listener, err := net.Listen("unix", path)
	must(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"state": "done", "notes": [%q], "run": {"policy": {"z": 1, "a": 2}}}`, r.Header.Get("Authorization"))
	})}}
	server.Start()
	defer server.Close()
	must(t, c.Ping(t.Context()))
	outcome, err := c.Do(t.Context(), api.Request{})
	must(t, err)
	if policy, _ := json.Marshal(outcome.Run.Policy); outcome.Notes[0] != "Bearer abc" || string(policy) != `{"z":1,"a":2}` {
		t.Errorf("%+v, with the policy %s", outcome, policy)
	}
}

func TestAddresses(t *testing.T) {
	for address, want := range map[string]string{
		"gpu:8080": "http://gpu:8080", "[::1]:80": "http://[::1]:80", "https://gpu/kbench/": "https://gpu/kbench", "unix:s": "http://localhost",
		"": "", "gpu": "", "/run/s.sock": "", "unix:": "", "ftp://gpu": "", "gpu:http": "", "gpu:80/a": "", "http://gpu?a": "", "http://me:hidden@gpu": "",
	} {
		c, err := New(Config{Address: address})
		if want == "" && (!fault.IsUsage(err) || strings.Contains(err.Error(), "hidden")) || want != "" && (err != nil || c.base != want) {
			t.Errorf("%q: %v", address, err)
		}
	}
}

func TestTokenFiles(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	for text, isValid := range map[string]bool{
		"hidden": true, "\uFEFFhidden\r\n": true, "# mine\n\n me\thidden \n": true, "": false, "a hidden\nb hidden": false, "a b hidden": false,
	} {
		must(t, os.WriteFile(path, []byte(text), 0o600))
		token, err := ReadToken(path)
		if isValid && token != "hidden" || !isValid && (!fault.IsUsage(err) || strings.Contains(err.Error(), "hidden")) {
			t.Errorf("%q: %q, %v", text, token, err)
		}
	}
}
