// Package client talks to `kbench serve`, and turns a spec and its candidates into the bytes that
// a server takes. It leaves the order of the records, and their storage, to its callers.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/report"
)

const (
	dialTimeout = 10 * time.Second
	largeBody   = 128 << 10
	// maxAnswer has room for a record with 1,024 cases of 1,000 rounds.
	maxAnswer = 256 << 20
)

// ErrTooLarge is in the error of a job that was refused for its size.
var ErrTooLarge = errors.New("the job is too large for the server")

// Config says how to reach a server.
type Config struct {
	Address string // unix:PATH, HOST:PORT, or an http or https URL
	Token   string // "" sends none
	// Patience is how long a server that has answered before may be away. 0 means a minute.
	Patience time.Duration
	// Waiting, if set, is told why a request is about to be sent again.
	Waiting func(why string)
}

// Client is safe for concurrent use. The caller must Close it.
type Client struct {
	config   Config
	base     string // a URL with no slash at its end
	http     *http.Client
	answered atomic.Bool // so the address is right, and a failure may pass
}

// New connects to nothing yet.
func New(config Config) (*Client, error) {
	if config.Patience == 0 {
		config.Patience = time.Minute
	}
	if strings.ContainsFunc(config.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, fault.Usage("give one token, as the server's owner wrote it", "the token holds white space or a character that is not ASCII")
	}
	dialer := &net.Dialer{Timeout: dialTimeout}
	transport := &http.Transport{DialContext: dialer.DialContext, TLSHandshakeTimeout: dialTimeout, ExpectContinueTimeout: time.Second, MaxIdleConnsPerHost: 64}
	// A redirect would take the token and the sources to a host that the user did not name.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c := &Client{config: config, http: &http.Client{Transport: transport, CheckRedirect: stay}}
	if socket, isUnix := strings.CutPrefix(config.Address, "unix:"); isUnix && socket != "" {
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", socket)
		}
		c.base = "http://localhost"
		return c, nil
	}
	var err error
	c.base, err = baseURL(config.Address)
	return c, err
}

func baseURL(address string) (string, error) {
	text, isURL := address, strings.Contains(address, "://")
	if !isURL {
		text = "http://" + address
	}
	u, err := url.Parse(text)
	if err == nil && u.User != nil {
		return "", fault.Usage("pass a token with --token-file or KBENCH_TOKEN", "the server's address %q holds a login", u.Redacted())
	}
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "" || u.RawQuery != "" || u.Fragment != "" ||
		!isURL && (u.Port() == "" || u.Path != "") {
		return "", fault.Usage("write unix:PATH, HOST:PORT, or a URL that starts with http:// or https://", "%q is not a server's address", address)
	}
	return strings.TrimRight(u.String(), "/"), nil
}

// Address returns the one in the client's Config.
func (c *Client) Address() string { return c.config.Address }

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Ping tries once to get any answer. Its error wraps that of the connection.
func (c *Client) Ping(ctx context.Context) error {
	if _, err := c.exchange(ctx, http.MethodGet, "/healthz", nil); err != nil {
		return c.unreachable(err)
	}
	return nil
}

// answer is a response that has been read to its end.
type answer struct {
	status     int
	retryAfter time.Duration // 0 if the server did not say
	body       []byte
}

func (c *Client) exchange(ctx context.Context, method, path string, body []byte) (answer, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}
	if len(body) > largeBody { // a refusal would otherwise cut the upload short, and look like a dropped connection
		request.Header.Set("Expect", "100-continue")
	}
	if c.config.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.config.Token)
	}
	response, err := c.http.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return answer{}, failed.Err // the URL of a Unix socket would only mislead
	}
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	c.answered.Store(true)
	a := answer{status: response.StatusCode}
	if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16); err == nil {
		a.retryAfter = time.Duration(seconds) * time.Second
	}
	a.body, err = io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	return a, err
}

func (c *Client) unreachable(cause error) error {
	hint := "check the address, and that `kbench serve` runs there"
	if errors.Is(cause, os.ErrPermission) {
		hint = "join the group that owns its socket, and log in again"
	}
	return fault.Host(hint, "cannot reach the server at %s: %w", c.config.Address, cause)
}

// job reads an answer that should be one.
func (c *Client) job(a answer) (api.Job, error) {
	if a.status/100 != 2 {
		return api.Job{}, c.refusal(a)
	}
	var job api.Job
	if err := json.Unmarshal(a.body, &job); err != nil || job.State == "" {
		return job, c.foreign(a)
	}
	if job.Run != nil { // as bytes, the policy's keys keep their order in run.json
		var raw struct {
			Run struct{ Policy json.RawMessage }
		}
		_ = json.Unmarshal(a.body, &raw) // it has been read once
		job.Run.Policy = raw.Run.Policy
	}
	return job, nil
}

func (c *Client) refusal(a answer) error {
	var refused api.Error
	readable := json.Unmarshal(a.body, &refused) == nil && refused.Message != ""
	switch {
	case a.status == http.StatusUnauthorized && c.config.Token == "":
		return fault.Usage("pass it with --token-file or KBENCH_TOKEN", "the server at %s needs a token", c.config.Address)
	case a.status == http.StatusUnauthorized:
		return fault.Usage("ask its owner for one", "the server at %s does not know this token", c.config.Address)
	case a.status == http.StatusRequestEntityTooLarge && readable:
		return fault.Usage(refused.Hint, "%w: %s", ErrTooLarge, refused.Message)
	case a.status == http.StatusRequestEntityTooLarge:
		return fault.Usage("send fewer files, or raise the limit of the proxy in front of it", "%w at %s", ErrTooLarge, c.config.Address)
	case readable:
		return refused.Err()
	}
	return c.foreign(a)
}

func (c *Client) foreign(a answer) error {
	start := fmt.Sprintf("%.100q", report.Valid(string(bytes.TrimSpace(a.body))))
	return fault.Host("check the address, and that `kbench serve` runs there", "%s gave no kbench server's answer: status %d, %s", c.config.Address, a.status, start)
}
