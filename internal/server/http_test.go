package server

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/trace"

	"github.com/kbench-dev/kbench/internal/api"
)

// site is a Server whose every answer is checked against schemas/openapi.yaml.
type site struct {
	*rig
	server *Server
}

func newSite(t *testing.T, access Access, limits Limits) site {
	r := newRig(t, Options{Limits: limits})
	return site{r, New(r.Queue, access)}
}

func tokensOf(t *testing.T, text string) Tokens {
	path := filepath.Join(t.TempDir(), "tokens")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	tokens, err := ReadTokens(path, func(string, ...any) {})
	must(t, err)
	return tokens
}

func body(name string) string {
	text, _ := json.Marshal(request(name))
	return string(text)
}

// call sends "METHOD PATH", with headers as names and values in turn, and returns the answer's body.
func (s site) call(status int, line, body string, headers ...string) string {
	s.t.Helper()
	build := func() *http.Request {
		method, path, _ := strings.Cut(line, " ")
		r := httptest.NewRequest(method, "http://localhost"+path, strings.NewReader(body))
		r.Header.Set("Content-Type", "application/json")
		for i := 0; i < len(headers); i += 2 {
			if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
				r.Host = headers[i+1]
			}
		}
		return r
	}
	answer := httptest.NewRecorder()
	s.server.ServeHTTP(answer, build())
	text := answer.Body.String()
	if answer.Code != status {
		s.t.Fatalf("%s %q with %.200q: want %d, got %d %s", line, headers, body, status, answer.Code, text)
	}
	checkAgainstOpenAPI(s.t, build(), answer)
	return text
}

func contains(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no %q in %.3000s", phrase, text)
		}
	}
}

func TestTheJobAPI(t *testing.T) {
	s := newSite(t, Access{NoAuth: true}, Limits{Running: 1, Queued: 2})
	contains(t, s.call(200, "PUT /v1/jobs/a%2Fb?wait=20", body("keep")), `"id":"a/b","state":"done"`, `"verdict":"keep"`)
	contains(t, s.call(200, "GET /v1/jobs/a%2Fb", ""), `"verdict":"keep"`, `"warnings":[]`)
	contains(t, s.call(200, "PUT /v1/jobs/built?wait=20", body("built")), `"verdict":""`)
	contains(t, s.call(200, "PUT /v1/jobs/bad?wait=1e9", body("usage")), `"state":"failed"`, `"hint":"mend the spec","cause":"request"`)
	for range 2 { // the second answer comes from the disk
		contains(t, s.call(200, "PUT /v1/jobs/run?wait=20", `{"mode": "describe", "files": {}}`), `{"Zebra":1152921504606846976,"Apple":2}`, "a note")
	}
	respelled := `{"candidate": {"source": {"base64": "aW50IGY7"}, "name": "keep"}, "options": {}, "mode": "evaluate", "files": {"kbench.yaml": "version: 1"}}`
	contains(t, s.call(200, "PUT /v1/jobs/a%2Fb", respelled), `"state":"done"`)
	s.call(409, "PUT /v1/jobs/a%2Fb", body("other"))

	contains(t, s.call(200, "PUT /v1/jobs/1?wait=0.01", body("hold-1")), `"id":"1"`)
	s.judge.expectStart(t, "anonymous hold-1")
	contains(t, s.call(200, "GET /v1/jobs/1?wait=0.01", ""), `"state":"running"`)
	contains(t, s.call(200, "PUT /v1/jobs/2", body("hold-2")), `"state":"queued"`)
	contains(t, s.call(429, "PUT /v1/jobs/3", body("hold-3")), "you have 2 unfinished jobs")
	contains(t, s.call(200, "GET /metrics", ""), "kbench_jobs_queued 1\n", "kbench_jobs_running 1\n",
		`kbench_verdicts_total{reason="faster",verdict="keep"} 1`, `kbench_jobs_finished_total{state="failed"} 1`,
		`kbench_stage_seconds_sum{stage="build"} 2`, `kbench_stage_seconds_count{stage="queue"} 5`,
		`kbench_http_requests_total{code="429"} 1`, `kbench_lease_held_seconds_total{kind="timing"}`)
	contains(t, s.call(200, "DELETE /v1/jobs/2", ""), `"state":"cancelled"`)
	s.call(404, "GET /v1/jobs/3?wait=20", "")
	s.call(404, "DELETE /v1/jobs/3", "")

	s.call(200, "GET /healthz", "")
	s.Drain()
	s.call(503, "GET /healthz", "")
	s.call(503, "PUT /v1/jobs/3", body("keep"))
	s.call(200, "GET /v1/jobs/1", "")
}

func TestMalformedRequests(t *testing.T) {
	s := newSite(t, Access{NoAuth: true}, Limits{})
	for text, phrase := range map[string]string{
		"": "not a JSON object", "null": "not a JSON object", "[]": "not a JSON object", `{"files": {}`: "unexpected EOF",
		`{"files": {}} {}`: "more after", `{"files": 3}`: `\"files\" cannot be a JSON number`, `{"mode": "exec"}`: "unknown mode",
		`{"options": {"image": "x"}}`: `unknown field \"image\"`, "{\"spec\": \"\xff\"}": "not UTF-8",
		`{"files": {"a": {"path": "a.c"}}}`: "a file is a string",
	} {
		contains(t, s.call(400, "PUT /v1/jobs/id", text), phrase)
	}
	for _, wait := range []string{"-1", "soon", "NaN", "1s"} {
		s.call(400, "PUT /v1/jobs/id?wait="+wait, body("keep"))
	}
	s.call(400, "PUT /v1/jobs/a%0Ab", body("keep"))
	s.call(413, "PUT /v1/jobs/id", `{"options": {"toolchains": [`+strings.Repeat(`"",`, maxJSONValues)+`""]}}`)
	contains(t, s.call(405, "POST /v1/jobs/id", body("keep")), "PUT, GET, DELETE")
	contains(t, s.call(404, "GET /v1/jobs/a/b", ""), "%2F")
	if calls := s.judge.calls.Load(); calls > 0 {
		t.Errorf("%d of them ran", calls)
	}
	s.call(200, "PUT /v1/jobs/commas", body(strings.Repeat(`\",`, maxJSONValues)), "Content-Type", "application/json; charset=utf-8")
}

func TestTokens(t *testing.T) {
	s := newSite(t, Access{Tokens: tokensOf(t, "ann old\nann new\nbob other\n")}, Limits{})
	const auth = "Authorization"
	for _, header := range []string{"", "Bearer", "Bearer ", "Bearer ol", "Bearer oldx", "Bearer ann", "old", "Basic old", "Basic b2xkOg=="} {
		s.call(401, "PUT /v1/jobs/id", body("keep"), auth, header)
	}
	for _, line := range []string{"GET /metrics", "GET /v1/jobs/id", "DELETE /v1/jobs/id", "GET /other", "POST /healthz"} {
		s.call(401, line, "")
	}
	s.call(200, "GET /healthz", "")
	contains(t, s.call(200, "PUT /v1/jobs/id?wait=20", body("keep"), auth, "Bearer old", "Host", "any.example"), "for token:ann")
	s.call(200, "GET /v1/jobs/id", "", auth, "bearer new")
	s.call(200, "GET /v1/jobs/id", "", auth, "Basic eDpuZXc=") // x:new
	s.call(404, "GET /v1/jobs/id", "", auth, "Bearer other")
	newSite(t, Access{}, Limits{}).call(401, "GET /v1/jobs/id", "", auth, "Bearer ")
}

func TestAWebPageCannotCall(t *testing.T) {
	s := newSite(t, Access{NoAuth: true, Hosts: []string{"judge.example"}}, Limits{})
	for _, headers := range [][]string{
		{"Origin", "https://page.example"}, {"Origin", "null"}, {"Origin", "http://localhost"},
		{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-origin"},
		{"Host", "rebound.example:8700"}, {"Host", "localhost.rebound.example"}, {"Host", "127.0.0.1.rebound.example"},
	} {
		for _, line := range []string{"PUT /v1/jobs/id", "GET /v1/jobs/id", "DELETE /v1/jobs/id", "OPTIONS /v1/jobs/id", "GET /metrics"} {
			s.call(403, line, body("keep"), headers...)
		}
	}
	for _, kind := range []string{"", "text/plain", "application/x-www-form-urlencoded", "text/plain; application/json"} {
		s.call(415, "PUT /v1/jobs/id", body("keep"), "Content-Type", kind)
	}
	if calls := s.judge.calls.Load(); calls > 0 {
		t.Errorf("%d of them ran", calls)
	}
	for _, headers := range [][]string{
		{"Host", "127.0.0.1:8700"}, {"Host", "[::1]:8700"}, {"Host", "[::1]"}, {"Host", "LOCALHOST:1"}, {"Host", "Judge.example.:80"},
		{"Sec-Fetch-Site", "none"}, {"Sec-Fetch-Mode", "cors"}, // Node's fetch sends the last
	} {
		s.call(200, "PUT /v1/jobs/id", body("keep"), headers...)
	}
}

func TestMountedRoutesAreGuardedToo(t *testing.T) {
	s := newSite(t, Access{Tokens: tokensOf(t, "ann secret")}, Limits{})
	s.server.Handle("POST /who", http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { WriteJSON(w, 200, Caller(r.Context())) }))
	s.call(401, "POST /who", "{}")
	s.call(403, "POST /who", "{}", "Authorization", "Bearer secret", "Origin", "null")
	s.call(415, "POST /who", "{}", "Authorization", "Bearer secret", "Content-Type", "text/plain")
	contains(t, s.call(200, "POST /who", "{}", "Authorization", "Bearer secret"), "token:ann")
}

func TestRatesAreForEachCaller(t *testing.T) {
	s := newSite(t, Access{Tokens: tokensOf(t, "ann a\nbob b")}, Limits{})
	ann, err := s.server.throttle.enter("token:ann")
	must(t, err)
	ann.inProgress = maxCallerConnections
	contains(t, s.call(429, "GET /v1/jobs/id", "", "Authorization", "Bearer a"), "in progress")
	ann.inProgress = 0
	ann.rate.SetLimit(0)
	for range requestBurst {
		ann.rate.Allow()
	}
	contains(t, s.call(429, "GET /v1/jobs/id", "", "Authorization", "Bearer a"), "a second")
	s.call(404, "GET /v1/jobs/id", "", "Authorization", "Bearer b")
}

type judgeFunc func(context.Context)

func (f judgeFunc) Judge(ctx context.Context, _ string, _ api.Request) (api.Outcome, error) {
	f(ctx)
	return api.Outcome{}, nil
}

func TestAJobContinuesItsCallersTrace(t *testing.T) {
	const id = "4bf92f3577b34da6a3ce929d0e0e4736"
	s, seen := newSite(t, Access{NoAuth: true}, Limits{}), make(chan string, 1)
	s.Queue.judge = judgeFunc(func(ctx context.Context) { seen <- trace.SpanContextFromContext(ctx).TraceID().String() })
	s.call(200, "PUT /v1/jobs/id", body("keep"), "Traceparent", "00-"+id+"-00f067aa0ba902b7-01")
	if got := <-seen; got != id {
		t.Errorf("the judge ran in the trace %s", got)
	}
}

// listen serves on a real listener until the test ends.
func (s site) listen(address Address) net.Addr {
	listener, err := Listen(address, SocketUsers{})
	must(s.t, err)
	served := make(chan error)
	go func() { served <- s.server.Serve(listener) }()
	s.t.Cleanup(func() {
		s.server.Stop()
		must(s.t, <-served)
	})
	return listener.Addr()
}

// wire is a connection on which a test writes HTTP by hand.
type wire struct {
	net.Conn
	t *testing.T
}

func put(t *testing.T, to net.Addr, path, headers string, length int) wire {
	conn, err := net.Dial(to.Network(), to.String())
	must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	if length >= 0 {
		headers += fmt.Sprintf("Content-Length: %d\r\n", length)
	}
	return wire{conn, t}.send("PUT " + path + " HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n" + headers + "\r\n")
}

func (w wire) send(text string) wire {
	_, err := io.WriteString(w, text)
	must(w.t, err)
	return w
}

func (w wire) expect(status int) string {
	w.t.Helper()
	answer, err := http.ReadResponse(bufio.NewReader(w), nil)
	must(w.t, err)
	text, err := io.ReadAll(answer.Body)
	if err != nil || answer.StatusCode != status {
		w.t.Fatalf("want %d, got %d %s: %v", status, answer.StatusCode, text, err)
	}
	return string(text)
}

func TestBodiesBeingReadAreBounded(t *testing.T) {
	s := newSite(t, Access{Tokens: tokensOf(t, "ann a\nbob b")}, Limits{})
	at := s.listen(Address{HostPort: "127.0.0.1:0"})
	const ann, bob, asks = "Authorization: Bearer a\r\n", "Authorization: Bearer b\r\n", "Expect: 100-continue\r\n"
	put(t, at, "/v1/jobs/id", ann, MaxRequestBytes+1).expect(413)

	// A body of unknown length takes all of its caller's room, but not for the poll that follows.
	text := body("hold")
	polling := put(t, at, "/v1/jobs/poll?wait=20", ann+"Transfer-Encoding: chunked\r\n", -1).send(fmt.Sprintf("%x\r\n%s\r\n0\r\n\r\n", len(text), text))
	s.judge.expectStart(t, "token:ann hold")
	stalled := put(t, at, "/v1/jobs/stalled", ann+asks, MaxRequestBytes)
	stalled.expect(100)

	text = body("keep")
	behind := put(t, at, "/v1/jobs/behind?wait=20", ann, len(text)).send(text)
	put(t, at, "/v1/jobs/other?wait=20", bob, len(text)).send(text).expect(200)
	if job, err := s.Get("token:ann", "behind"); err == nil {
		t.Errorf("a body was read beyond its caller's room: %+v", job)
	}
	must(t, stalled.Close())
	contains(t, behind.expect(200), `"state":"done"`)
	s.judge.let("hold")
	contains(t, polling.expect(200), `"state":"done"`)
}

func TestUnreadAnswersAreBounded(t *testing.T) {
	s := newSite(t, Access{NoAuth: true}, Limits{})
	s.call(200, "PUT /v1/jobs/large?wait=20", body(strings.Repeat("x", smallAnswerBytes)))
	s.call(200, "PUT /v1/jobs/small?wait=20", body("keep"))
	allowance, err := s.server.throttle.enter(Anonymous)
	must(t, err)
	release, err := reserveAnswer(throttledWriter{allowance: allowance}, 2*maxCallerAnswerBytes)
	must(t, err)
	contains(t, s.call(429, "GET /v1/jobs/large", ""), "have not read")
	s.call(200, "GET /v1/jobs/small", "")
	release()
	s.call(200, "GET /v1/jobs/large", "")
}

func TestABodyOfUnknownLengthIsCutOff(t *testing.T) {
	r := httptest.NewRequest(http.MethodPut, "/", nil)
	r.Body, r.ContentLength = http.MaxBytesReader(nil, io.NopCloser(bytes.NewReader(make([]byte, 100))), 99), -1
	if _, err := ReadBody(r); StatusOf(err) != 413 {
		t.Errorf("got %v", err)
	}
}

func TestStoppingAnswersThePolls(t *testing.T) {
	s := newSite(t, Access{}, Limits{})
	text := body("hold")
	polling := put(t, s.listen(Address{Socket: socketPath(t)}), "/v1/jobs/id?wait=20", "", len(text)).send(text)
	s.judge.expectStart(t, fmt.Sprintf("uid:%d hold", os.Geteuid()))
	s.server.Stop()
	contains(t, polling.expect(503), "stopping")
}
