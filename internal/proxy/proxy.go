// Package proxy is a task's only way out: an HTTP proxy, outside the sandbox, that
// reaches the servers on an allowlist and adds the host's credentials for them. It
// leaves to others how the task reaches its listener.
package proxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"
)

// Bounds on what one task can make the host hold, and write to the audit log.
const (
	maxConnections = 256
	maxHeaderBytes = 64 << 10
	maxRequests    = 100_000
	maxRefusals    = 1000
	dialTimeout    = 15 * time.Second
)

// Decision is what became of one request or tunnel.
type Decision struct {
	Target  string
	Address string // where it led, if that is known
	Allowed bool
	Secret  bool   // a credential is added
	Reason  string // why it was refused, or why an allowed one failed
}

// Config describes the proxy of one task.
type Config struct {
	Allow       Allowlist
	Credentials []Credential
	// Record is told of each decision before a byte is passed on. If it fails, none is.
	Record func(Decision) error

	// These default to the host's own.
	Resolve func(ctx context.Context, name string) ([]netip.Addr, error)
	Dial    func(ctx context.Context, to netip.AddrPort) (net.Conn, error)
	Roots   *x509.CertPool
}

// Proxy serves one task. Its owner must call Close.
type Proxy struct {
	Config
	ctx      context.Context // ends every connection
	cancel   context.CancelFunc
	server   *http.Server
	own      []netip.Addr
	identity *identity // nil unless a credential goes over TLS
	reverse  httputil.ReverseProxy
	upstream *http.Transport

	requests, refusals atomic.Int64
	active             sync.RWMutex // read-locked by each handler
	closing            sync.Once
}

var silent = log.New(io.Discard, "", 0)

// Serve starts a proxy that takes over listener.
func Serve(listener net.Listener, config Config) (_ *Proxy, err error) {
	p := &Proxy{Config: config, own: ownAddresses()}
	if p.Resolve == nil {
		p.Resolve = func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		}
	}
	if p.Dial == nil {
		p.Dial = func(ctx context.Context, to netip.AddrPort) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", to.String())
		}
	}
	if p.identity, err = newIdentity(p.Credentials); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	// Each request is sent on the connection that was checked for it.
	p.upstream = &http.Transport{
		DisableKeepAlives: true, DisableCompression: true, TLSHandshakeTimeout: dialTimeout, MaxResponseHeaderBytes: 1 << 20,
		TLSClientConfig: &tls.Config{RootCAs: p.Roots},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return ctx.Value(upstreamKey{}).(net.Conn), nil
		},
	}
	p.reverse = httputil.ReverseProxy{Transport: p.upstream, ErrorLog: silent, FlushInterval: 100 * time.Millisecond}
	p.server = p.newServer(p.route)
	go func() { _ = p.server.Serve(netutil.LimitListener(listener, maxConnections)) }()
	return p, nil
}

// upstreamKey is the context key of a request's connection.
type upstreamKey struct{}

func (p *Proxy) newServer(handle http.HandlerFunc) *http.Server {
	return &http.Server{
		ErrorLog: silent, MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: time.Minute, IdleTimeout: time.Minute,
		BaseContext: func(net.Listener) context.Context { return p.ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if p.active.TryRLock() {
				defer p.active.RUnlock()
				handle(w, r)
			}
		}),
	}
}

// Close ends every connection. Once it returns, nothing more is sent or recorded.
func (p *Proxy) Close() {
	p.cancel()
	_ = p.server.Close()
	p.closing.Do(p.active.Lock) // for good
}

func (p *Proxy) route(w http.ResponseWriter, r *http.Request) {
	target, err := TargetOf(r.URL)
	switch {
	case err != nil:
		p.refuse(w, Decision{Target: fmt.Sprintf("%.100s", r.URL.Host), Reason: "not a request for a proxy: " + err.Error()})
	case r.Method == http.MethodConnect:
		p.tunnel(w, r, target)
	case r.URL.Scheme == "http" || r.URL.Scheme == "https":
		p.forward(w, r, target, r.URL.Scheme)
	default:
		p.refuse(w, Decision{Target: target.String(), Reason: "only http and https are served"})
	}
}

func (p *Proxy) refuse(w http.ResponseWriter, d Decision) {
	if n := p.refusals.Add(1); n >= maxRefusals {
		d.Reason += fmt.Sprintf("; after %d refusals, the task's network is closed", maxRefusals)
		defer func() { p.cancel(); _ = p.server.Close() }()
	}
	_ = p.Record(d)
	http.Error(w, fmt.Sprintf("kbench refused %s: %s", d.Target, d.Reason), http.StatusForbidden)
}

// connect checks a target and dials it. If it returns nil, it has answered the task.
func (p *Proxy) connect(ctx context.Context, w http.ResponseWriter, target Target, secret bool) net.Conn {
	d := Decision{Target: target.String()}
	if p.requests.Add(1) > maxRequests {
		d.Reason = fmt.Sprintf("the task has made %d requests", maxRequests)
	} else if !p.Allow.Lists(target) { // before any lookup, which could itself carry data out
		d.Reason = "it is not on the allowlist"
	}
	if d.Reason != "" {
		p.refuse(w, d)
		return nil
	}
	addrs, err := p.lookUp(ctx, target.Host)
	admitted := slices.DeleteFunc(slices.Clone(addrs), func(a netip.Addr) bool { return !p.Allow.admits(a, target.Port, p.own) })
	if len(addrs) > 0 && len(admitted) == 0 {
		d.Address = netip.AddrPortFrom(addrs[0], target.Port).String()
		d.Reason = fmt.Sprintf("its address %s is private, and is not on the allowlist itself", d.Address)
		p.refuse(w, d)
		return nil
	}
	var conn net.Conn
	for _, addr := range admitted { // by address, so that a second lookup cannot answer otherwise
		to := netip.AddrPortFrom(addr, target.Port)
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		conn, err = p.Dial(ctx, to)
		cancel()
		d.Address = to.String()
		if err == nil {
			break
		}
	}
	d.Allowed, d.Secret = true, secret && err == nil
	if err != nil {
		d.Reason = err.Error()
	}
	if unrecorded := p.Record(d); unrecorded != nil && err == nil {
		_, err = conn.Close(), errors.New("the audit log cannot be written")
	}
	if err != nil {
		unreachable(w, target, err.Error())
		return nil
	}
	return conn
}

func unreachable(w http.ResponseWriter, target Target, why string) {
	http.Error(w, fmt.Sprintf("kbench cannot reach %s: %s", target, why), http.StatusBadGateway)
}

func (p *Proxy) lookUp(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	found, err := p.Resolve(ctx, host)
	if err != nil || len(found) == 0 {
		return nil, errors.New("the name does not resolve") // the resolver's words would name the host's DNS server
	}
	addrs := make([]netip.Addr, len(found))
	for i, addr := range found {
		addrs[i] = addr.Unmap().WithZone("") // or no range would contain it
	}
	return addrs, nil
}

// forward sends one request to target, whatever host the request itself names.
func (p *Proxy) forward(w http.ResponseWriter, r *http.Request, target Target, scheme string) {
	credential := p.credential(target, scheme == "https")
	if credential != nil && !slices.Contains(credential.Methods, r.Method) {
		p.refuse(w, Decision{Target: target.String(), Reason: fmt.Sprintf("%.20s is not among the methods of its secret", r.Method)})
		return
	}
	conn := p.connect(r.Context(), w, target, credential != nil)
	if conn == nil {
		return
	}
	defer func() { _ = conn.Close() }()
	reverse := p.reverse
	reverse.Rewrite = func(pr *httputil.ProxyRequest) {
		pr.Out.URL.Scheme, pr.Out.URL.Host, pr.Out.URL.Opaque, pr.Out.Host = scheme, target.String(), "", authority(target, scheme)
		pr.Out.Header.Del("Upgrade")
		pr.Out.Header.Del("Connection")
		credential.sign(pr.Out)
	}
	reverse.ModifyResponse = credential.conceal
	reverse.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, err error) {
		unreachable(w, target, credential.mask(err.Error()))
	}
	if credential != nil {
		w = finalOnly{w}
	}
	reverse.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), upstreamKey{}, conn)))
}

// authority leaves a default port out, as signed URLs expect.
func authority(t Target, scheme string) string {
	text := t.String()
	if usual := map[string]uint16{"http": 80, "https": 443}[scheme]; t.Port == usual {
		return text[:len(text)-len(fmt.Sprint(":", usual))]
	}
	return text
}

// tunnel passes bytes unread, unless the target has a credential.
func (p *Proxy) tunnel(w http.ResponseWriter, r *http.Request, target Target) {
	if p.credential(target, true) != nil && p.Allow.Lists(target) {
		p.intercept(w, target)
		return
	}
	server := p.connect(r.Context(), w, target, false)
	if server == nil {
		return
	}
	defer func() { _ = server.Close() }()
	task, err := establish(w)
	if err != nil {
		return
	}
	defer func() { _ = task.Close() }()
	defer context.AfterFunc(p.ctx, func() { _, _ = task.Close(), server.Close() })()
	join(task, server)
}

// hijacked is a task's connection, with the bytes that were read ahead from it.
type hijacked struct {
	net.Conn
	ahead io.Reader
}

func (c hijacked) Read(p []byte) (int, error) { return c.ahead.Read(p) }

func establish(w http.ResponseWriter) (net.Conn, error) {
	conn, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return nil, err
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 Connection established\r\n\r\n") // the next read fails too
	return hijacked{conn, io.MultiReader(io.LimitReader(buffered, int64(buffered.Reader.Buffered())), conn)}, nil
}
