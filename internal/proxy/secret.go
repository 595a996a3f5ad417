package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
)

// minHidden is the shortest text that is masked in answers. A shorter one would
// occur by chance in a large download, and masking would corrupt it.
const minHidden = 8

// Credential is a header for the requests to one server.
type Credential struct {
	Target        Target
	TLS           bool // it is sent only over TLS, or else only without
	Methods       []string
	Header, Value string
	Hidden        []string // masked wherever an answer repeats them
}

func (p *Proxy) credential(target Target, secure bool) *Credential {
	i := slices.IndexFunc(p.Credentials, func(c Credential) bool { return c.Target == target && c.TLS == secure })
	if i < 0 {
		return nil
	}
	return &p.Credentials[i]
}

// sign does nothing for a nil credential, like conceal and mask.
func (c *Credential) sign(r *http.Request) {
	if c != nil {
		r.Header.Set(c.Header, c.Value)
		r.Header.Set("Accept-Encoding", "identity") // so that conceal can read the answer
	}
}

func (c *Credential) mask(text string) string {
	if c == nil {
		return text
	}
	data := []byte(text)
	c.overwrite(data)
	return string(data)
}

// overwrite keeps the length, so that Content-Length stays true.
func (c *Credential) overwrite(data []byte) {
	for _, hidden := range c.Hidden {
		for rest := data; len(hidden) >= minHidden; {
			i := bytes.Index(rest, []byte(hidden))
			if i < 0 {
				break
			}
			rest = rest[i+copy(rest[i:], strings.Repeat("*", len(hidden))):]
		}
	}
}

// conceal keeps a server that repeats its request, as error pages do, from handing
// the credential to the task. A cookie could stand in for it after the task has ended.
func (c *Credential) conceal(answer *http.Response) error {
	if c == nil {
		return nil
	}
	if answer.StatusCode == http.StatusSwitchingProtocols {
		return errors.New("the server switched protocols")
	}
	answer.Header.Del("Set-Cookie")
	answer.Header.Del(c.Header)
	for _, values := range answer.Header {
		for i, value := range values {
			values[i] = c.mask(value)
		}
	}
	body := &maskedBody{ReadCloser: answer.Body, credential: c, answer: answer}
	for _, hidden := range c.Hidden {
		body.overlap = max(body.overlap, len(hidden)-1)
	}
	answer.Body, answer.Trailer = body, nil
	return nil
}

// maskedBody holds back the bytes that could be the start of a hidden text.
type maskedBody struct {
	io.ReadCloser
	credential *Credential
	answer     *http.Response
	overlap    int
	pending    []byte
	err        error
}

func (b *maskedBody) Read(p []byte) (int, error) {
	for b.err == nil && len(b.pending) <= b.overlap && len(p) > 0 {
		var n int
		n, b.err = b.ReadCloser.Read(p)
		b.pending = append(b.pending, p[:n]...)
		b.credential.overwrite(b.pending)
	}
	b.answer.Trailer = nil // the end of the body fills it in again
	ready := len(b.pending)
	if b.err == nil {
		ready = max(0, ready-b.overlap)
	} else if ready == 0 {
		return 0, b.err
	}
	n := copy(p, b.pending[:ready])
	b.pending = b.pending[:copy(b.pending, b.pending[n:])]
	return n, nil
}

// finalOnly drops interim answers, whose headers conceal never sees.
type finalOnly struct{ http.ResponseWriter }

func (w finalOnly) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
	}
}

func (w finalOnly) Unwrap() http.ResponseWriter { return w.ResponseWriter }
