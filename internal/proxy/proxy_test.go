package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
)

// world is a proxy whose every dial, to whatever address, ends at one test server.
type world struct {
	*Proxy
	client *http.Client

	mu               sync.Mutex
	resolved, dialed []string
	decisions        []Decision
	logErr           error
}

var names = map[string]string{
	"example.com": "203.0.113.7", "a.b.example.org": "203.0.113.8", "inner.test": "10.1.2.3", "other.test": "10.2.0.1",
	"mixed.test": "192.168.0.1 203.0.113.9", "loop.test": "127.0.0.1", "link.test": "169.254.7.7", "mapped.test": "::ffff:10.9.9.9",
	"zoned.test": "fe80::1%eth0", "nat.test": "64:ff9b::a09:909", "zero.test": "0.0.0.0", "six.test": "::1", "shared.test": "100.64.0.1",
}

func allowlist(t *testing.T, rules string) (list Allowlist) {
	for text := range strings.FieldsSeq(rules) {
		rule, err := ParseRule(text)
		if err != nil {
			t.Fatal(err)
		}
		list = append(list, rule)
	}
	return list
}

func newWorld(t *testing.T, server *httptest.Server, rules string, credentials ...Credential) *world {
	t.Cleanup(server.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	w, roots := &world{}, x509.NewCertPool()
	if server.TLS != nil {
		roots.AddCert(server.Certificate()) // which is for example.com
	}
	note := func(list *[]string, what string) {
		w.mu.Lock()
		defer w.mu.Unlock()
		*list = append(*list, what)
	}
	w.Proxy, err = Serve(listener, Config{
		Allow: allowlist(t, rules), Credentials: credentials, Roots: roots.Clone(),
		Resolve: func(_ context.Context, name string) (addrs []netip.Addr, _ error) {
			note(&w.resolved, name)
			for text := range strings.FieldsSeq(names[name]) {
				addrs = append(addrs, netip.MustParseAddr(text))
			}
			return addrs, nil
		},
		Dial: func(_ context.Context, to netip.AddrPort) (net.Conn, error) {
			note(&w.dialed, to.String())
			return net.Dial("tcp", server.Listener.Addr().String())
		},
		Record: func(d Decision) error {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.decisions = append(w.decisions, d)
			return w.logErr
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Close)
	roots.AppendCertsFromPEM(w.Authority())
	w.client = &http.Client{Transport: &http.Transport{
		Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: listener.Addr().String()}), TLSClientConfig: &tls.Config{RootCAs: roots},
	}}
	return w
}

// ask returns all that the client learns.
func (w *world) ask(method, address, host string) string {
	request, _ := http.NewRequest(method, address, nil)
	if host != "" {
		request.Host = host
	}
	answer, err := w.client.Do(request)
	if err != nil {
		return err.Error()
	}
	defer answer.Body.Close()
	body, _ := io.ReadAll(answer.Body)
	return fmt.Sprint(answer.StatusCode, " ", string(body), answer.Header, answer.Trailer)
}

var hello = http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hello") })

func TestWhatIsDialed(t *testing.T) {
	for _, c := range []struct{ rules, host, dialed string }{
		{"example.com", "EXAMPLE.com.", "203.0.113.7:80"},
		{"example.com:8080", "example.com:8080", "203.0.113.7:8080"},
		{"*.example.org", "a.b.example.org", "203.0.113.8:80"},
		{"inner.test 10.1.0.0/16", "inner.test", "10.1.2.3:80"},
		{"10.1.2.3:81", "10.1.2.3:81", "10.1.2.3:81"},
		{"[fd00::1]:81", "[fd00::1]:81", "[fd00::1]:81"},
		{"mixed.test", "mixed.test", "203.0.113.9:80"},
		{"example.com", "example.com:8080", ""},
		{"example.com", "203.0.113.7", ""},
		{"example.com", "notexample.com", ""},
		{"*.example.org", "example.org", ""},
		{"*.example.org", "badexample.org", ""},
		{"inner.test", "inner.test", ""},
		{"inner.test 10.1.2.3:443", "inner.test", ""},
		{"inner.test 0.0.0.0/0", "inner.test", ""},
		{"0.0.0.0/0", "127.0.0.1", ""},
		{"*.test 10.1.0.0/16", "other.test", ""},
		{"*.test", "loop.test", ""}, {"*.test", "link.test", ""}, {"*.test", "mapped.test", ""}, {"*.test", "zoned.test", ""},
		{"*.test", "nat.test", ""}, {"*.test", "zero.test", ""}, {"*.test", "six.test", ""}, {"*.test", "shared.test", ""},
	} {
		w := newWorld(t, httptest.NewServer(hello), c.rules)
		got := w.ask(http.MethodGet, "http://"+c.host, "")
		want := map[bool]string{true: "200 hello", false: "403 kbench refused"}[c.dialed != ""]
		if !strings.HasPrefix(got, want) || strings.Join(w.dialed, " ") != c.dialed || len(w.decisions) != 1 || w.decisions[0].Allowed != (c.dialed != "") {
			t.Errorf("%s under %q: dialed %v, recorded %v, answered %s", c.host, c.rules, w.dialed, w.decisions, got)
		}
	}
}

func TestTunnels(t *testing.T) {
	w := newWorld(t, httptest.NewTLSServer(hello), "example.com link.test")
	for address, want := range map[string]string{"https://example.com": "200 hello", "https://link.test": "Forbidden", "https://data.unlisted.test": "Forbidden"} {
		if got := w.ask(http.MethodGet, address, ""); !strings.Contains(got, want) {
			t.Errorf("%s: %s", address, got)
		}
	}
	if len(w.dialed) != 1 || len(w.resolved) != 2 {
		t.Errorf("dialed %v after looking up %v", w.dialed, w.resolved)
	}
}

func TestTheHostsOwnAddressIsPrivate(t *testing.T) {
	own := netip.MustParseAddr("203.0.113.7")
	if allowlist(t, "203.0.113.0/24").admits(own, 80, []netip.Addr{own}) || !allowlist(t, "203.0.113.7").admits(own, 80, []netip.Addr{own}) {
		t.Error("it must be listed by itself")
	}
}

func TestNothingPassesUnrecorded(t *testing.T) {
	w := newWorld(t, httptest.NewServer(hello), "example.com")
	w.logErr = errors.New("disk full")
	if got := w.ask(http.MethodGet, "http://example.com", ""); !strings.Contains(got, "502 kbench cannot reach example.com:80: the audit log") {
		t.Error(got)
	}
}

func TestAFloodOfRefusalsClosesTheNetwork(t *testing.T) {
	w := newWorld(t, httptest.NewServer(hello), "example.com")
	for range maxRefusals + 10 {
		w.ask(http.MethodGet, "http://unlisted.test", "")
	}
	got := w.ask(http.MethodGet, "http://example.com", "")
	w.Close() // waits for the handler of the last refusal, whose answer never came
	if len(w.decisions) != maxRefusals || strings.Contains(got, "hello") {
		t.Errorf("%d recorded, then %s", len(w.decisions), got)
	}
}

const token = "0123456789-token"

var credential = Credential{
	Target: Target{"example.com", 443}, TLS: true, Methods: []string{http.MethodGet}, Header: "Authorization", Value: "Bearer " + token, Hidden: []string{token},
}

func TestCredentialReachesOnlyItsServer(t *testing.T) {
	var seen []string
	echo := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent := r.Header.Get("Authorization")
		seen = append(seen, r.Host+" "+sent)
		w.Header().Set("X-Echo", sent)
		w.Header().Set("Set-Cookie", "session=1")
		w.Header().Set("Trailer", "X-Late")
		_, _ = io.WriteString(w, "got "+sent)
		w.Header().Set("X-Late", sent)
	})
	w := newWorld(t, httptest.NewTLSServer(echo), "example.com example.com:8443", credential)
	got := w.ask(http.MethodGet, "https://example.com", "elsewhere.test")
	if !strings.HasPrefix(got, "200 got Bearer ****") || strings.Contains(got, token) || strings.Contains(got, "session") || !w.decisions[0].Secret {
		t.Errorf("answered %s, recorded %v", got, w.decisions)
	}
	if got := w.ask(http.MethodTrace, "https://example.com", ""); !strings.HasPrefix(got, "403") {
		t.Error(got)
	}
	w.ask(http.MethodGet, "https://example.com:8443", "")
	if got := fmt.Sprintf("%q", seen); got != `["example.com Bearer `+token+`" "example.com:8443 "]` {
		t.Error(got)
	}

	seen = nil
	w = newWorld(t, httptest.NewServer(echo), "example.com", credential)
	if w.ask(http.MethodGet, "http://example.com:443", ""); len(seen) != 1 || strings.Contains(seen[0], token) {
		t.Errorf("without TLS, the server saw %q", seen)
	}

	seen = nil
	impostor := credential
	impostor.Target.Host = "mixed.test"
	w = newWorld(t, httptest.NewTLSServer(echo), "mixed.test", impostor)
	if got := w.ask(http.MethodGet, "https://mixed.test", ""); len(seen) > 0 || !strings.Contains(got, "certificate") {
		t.Errorf("a server with another's certificate saw %q: %s", seen, got)
	}
}

func TestCloseEndsOpenConnections(t *testing.T) {
	for _, credentials := range [][]Credential{nil, {credential}} {
		arrived, ended := make(chan bool), make(chan bool)
		w := newWorld(t, httptest.NewTLSServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			close(arrived)
			<-r.Context().Done()
			close(ended)
		})), "example.com", credentials...)
		go w.ask(http.MethodGet, "https://example.com", "")
		<-arrived
		w.Close()
		<-ended
		if got := w.ask(http.MethodGet, "https://example.com", ""); !strings.Contains(got, "refused") {
			t.Errorf("after Close: %s", got)
		}
	}
}

func FuzzMaskedBody(f *testing.F) {
	f.Add("a", "", uint8(0))
	f.Add("0123", "-token"+token, uint8(7))
	f.Fuzz(func(t *testing.T, before, after string, split uint8) {
		text := before + token + after
		at := int(split) % len(text)
		answer := &http.Response{Header: http.Header{}, Body: io.NopCloser(io.MultiReader(iotest.OneByteReader(strings.NewReader(text[:at])), strings.NewReader(text[at:])))}
		if err := credential.conceal(answer); err != nil {
			t.Fatal(err)
		}
		if got, _ := io.ReadAll(answer.Body); string(got) != strings.ReplaceAll(text, token, strings.Repeat("*", len(token))) {
			t.Errorf("%q became %q", text, got)
		}
	})
}
