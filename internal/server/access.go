package server

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
)

// Anonymous is the one caller of a TCP listener that asks for no token.
const Anonymous = "anonymous"

// Access says who may call over TCP. On a Unix socket, whoever can connect may call. The zero value admits nobody.
type Access struct {
	Tokens Tokens
	NoAuth bool
	// Hosts are the names that a request may be addressed to under NoAuth, besides localhost and IP addresses.
	Hosts []string
}

type (
	callerKey struct{}
	peerKey   struct{} // the user at the other end of a Unix socket
)

// Caller returns who made the request that has this context.
func Caller(ctx context.Context) string {
	caller, _ := ctx.Value(callerKey{}).(string)
	return caller
}

// identify returns who made r.
func (a Access) identify(r *http.Request) (string, error) {
	if uid, isLocal := r.Context().Value(peerKey{}).(uint32); isLocal {
		return fmt.Sprintf("uid:%d", uid), nil
	}
	if a.NoAuth {
		return Anonymous, a.checkHost(r.Host)
	}
	if name, known := a.Tokens.nameOf(tokenOf(r)); known {
		return "token:" + name, nil
	}
	return "", refuse(http.StatusUnauthorized, "send `Authorization: Bearer TOKEN`, with a token from the server's --token-file", "the token is missing or unknown")
}

// tokenOf also takes the password of http://any:TOKEN@host, for clients in which only the URL can be set.
func tokenOf(r *http.Request) string {
	if _, password, isBasic := r.BasicAuth(); isBasic {
		return password
	}
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

// checkHost stops DNS rebinding, in which a page has its own name resolve to this server. The browser
// then takes the server for the page's own, and only the Host header gives it away.
func (a Access) checkHost(host string) error {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	host = strings.TrimSuffix(strings.Trim(host, "[]"), ".")
	isHost := func(name string) bool { return strings.EqualFold(strings.TrimSuffix(name, "."), host) }
	if _, err := netip.ParseAddr(host); err == nil || isHost("localhost") || slices.ContainsFunc(a.Hosts, isHost) {
		return nil
	}
	return refuse(http.StatusForbidden, "use the server's IP address, or have its owner add --allow-host with this name",
		"a server with --no-auth does not answer to the name %.256q", host)
}

// checkNotFromPage refuses what a browser sends on a page's behalf. A page can neither forge nor remove these headers.
func checkNotFromPage(r *http.Request) error {
	// "none" is an address that the browser's user typed.
	if site := r.Header.Get("Sec-Fetch-Site"); len(r.Header.Values("Origin")) > 0 || site != "" && site != "none" {
		return refuse(http.StatusForbidden, "call it from a program, with no Origin or Sec-Fetch-Site header", "a web page may not call this server")
	}
	return nil
}
