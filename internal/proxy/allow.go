package proxy

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Target is a server. Its host is a lower-case name or an address.
type Target struct {
	Host string
	Port uint16
}

func (t Target) String() string { return net.JoinHostPort(t.Host, strconv.Itoa(int(t.Port))) }

var hostName = regexp.MustCompile(`^[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*$`)

// TargetOf returns the server of a URL. Without a port, only http means 80.
func TargetOf(u *url.URL) (Target, error) {
	port, err := parsePort(cmp.Or(u.Port(), map[string]string{"http": "80"}[u.Scheme], "443"))
	if addr, notAddr := netip.ParseAddr(u.Hostname()); notAddr == nil && addr.Zone() == "" {
		return Target{addr.Unmap().String(), port}, err
	}
	name := canonical(u.Hostname())
	if len(name) > 253 || !hostName.MatchString(name) {
		return Target{}, fmt.Errorf("%.100q is not a host", u.Hostname())
	}
	return Target{name, port}, err
}

func canonical(name string) string { return strings.ToLower(strings.TrimSuffix(name, ".")) }

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, fmt.Errorf("%.20q is not a port", text)
	}
	return uint16(port), nil
}

// Rule allows a name, the names under a domain, or a range of addresses.
type Rule struct {
	text      string
	name      string // starts with a dot for a whole domain
	addresses netip.Prefix
	ports     []uint16
}

// ParseRule reads HOST or HOST:PORT. Without a port it allows 80 and 443.
func ParseRule(text string) (Rule, error) {
	r := Rule{text: text, ports: []uint16{80, 443}}
	if strings.Contains(text, "://") {
		return r, fmt.Errorf("%q is a URL, not a host", text)
	}
	host, port, err := net.SplitHostPort(text)
	if err != nil {
		host = strings.TrimSuffix(strings.TrimPrefix(text, "["), "]")
	} else {
		number, err := parsePort(port)
		if err != nil {
			return r, err
		}
		r.ports = []uint16{number}
	}
	if addr, err := netip.ParseAddr(host); err == nil && addr.Zone() == "" {
		r.addresses = netip.PrefixFrom(addr.Unmap(), addr.Unmap().BitLen())
		return r, nil
	}
	if r.addresses, err = netip.ParsePrefix(host); err == nil {
		return r, nil
	}
	name, wildcard := strings.CutPrefix(canonical(host), "*.")
	r.name = name
	if wildcard {
		r.name = "." + name
	}
	if !hostName.MatchString(name) {
		return r, fmt.Errorf("%q is not a name, an address or a range", host)
	}
	return r, nil
}

// MarshalText returns the rule as it was written.
func (r Rule) MarshalText() ([]byte, error) { return []byte(r.text), nil }

// UnmarshalText is ParseRule.
func (r *Rule) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRule(string(text))
	return err
}

// Allowlist is all that one task may reach.
type Allowlist []Rule

func (l Allowlist) String() string {
	texts := make([]string, len(l))
	for i, r := range l {
		texts[i] = r.text
	}
	return strings.Join(texts, ", ")
}

// HasLoopback reports whether any server on the host's own loopback is listed.
func (l Allowlist) HasLoopback() bool {
	return slices.ContainsFunc(l, func(r Rule) bool { return r.addresses.Addr().IsLoopback() })
}

// Lists reports whether a task may ask for t. Where its name leads is checked later.
func (l Allowlist) Lists(t Target) bool {
	addr, notAddr := netip.ParseAddr(t.Host)
	return slices.ContainsFunc(l, func(r Rule) bool {
		switch {
		case !slices.Contains(r.ports, t.Port):
			return false
		case notAddr == nil:
			return r.addresses.Contains(addr)
		case strings.HasPrefix(r.name, "."):
			return strings.HasSuffix(t.Host, r.name)
		}
		return t.Host == r.name
	})
}

// admits reports whether a listed target may be reached at addr. One that is not
// public must be listed itself, or by a range that is wholly private: 0.0.0.0/0
// opens none. own holds the host's addresses, which count as private.
func (l Allowlist) admits(addr netip.Addr, port uint16, own []netip.Addr) bool {
	i := slices.IndexFunc(notPublic, func(p netip.Prefix) bool { return p.Contains(addr) })
	if i < 0 && !slices.Contains(own, addr) {
		if bytes := addr.As16(); translated.Contains(addr) {
			return l.admits(netip.AddrFrom4([4]byte(bytes[12:])), port, own)
		}
		return addr.IsValid()
	}
	return slices.ContainsFunc(l, func(r Rule) bool {
		return slices.Contains(r.ports, port) && r.addresses.Contains(addr) &&
			(r.addresses.IsSingleIP() || i >= 0 && r.addresses.Bits() >= notPublic[i].Bits())
	})
}

// translated addresses end in the IPv4 address that a NAT64 gateway sends them to.
var translated = netip.MustParsePrefix("64:ff9b::/96")

var notPublic = prefixes(
	"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "fc00::/7", "fec0::/10", // private
	"127.0.0.0/8", "0.0.0.0/8", "::/96", // this host
	"169.254.0.0/16", "fe80::/10", "168.63.129.16/32", // link-local, and a cloud's agent that is not
	"192.0.0.0/24", "198.18.0.0/15", "224.0.0.0/3", "ff00::/8", // reserved and multicast
	"2002::/16", "2001::/32", "64:ff9b:1::/48", // tunnels to any IPv4 address
)

func prefixes(texts ...string) (all []netip.Prefix) {
	for _, text := range texts {
		all = append(all, netip.MustParsePrefix(text))
	}
	return all
}

func ownAddresses() (own []netip.Addr) {
	addrs, _ := net.InterfaceAddrs() // the private ranges are refused in any case
	for _, a := range addrs {
		if prefix, err := netip.ParsePrefix(a.String()); err == nil {
			own = append(own, prefix.Addr().Unmap())
		}
	}
	return own
}
