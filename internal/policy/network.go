package policy

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/proxy"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// Network lists what each kind of untimed task may reach. Workers have no entry.
type Network struct {
	Setup proxy.Allowlist `json:"setup,omitempty"`
	Build proxy.Allowlist `json:"build,omitempty"`
	Exec  proxy.Allowlist `json:"exec,omitempty"`
}

func parseNetwork(n yamlfile.Node) Network {
	m := n.Fields("setup", "build", "exec")
	return Network{parseAllowlist(m.Get("setup")), parseAllowlist(m.Get("build")), parseAllowlist(m.Get("exec"))}
}

func parseAllowlist(n yamlfile.Node) (list proxy.Allowlist) {
	for _, item := range n.List() {
		rule, err := proxy.ParseRule(item.Text(""))
		if err != nil {
			item.Failf(`write a host and an optional port, such as files.example.com, "*.example.com:443" or 10.1.0.0/16:8080`, "%v", err)
		}
		list = append(list, rule)
	}
	return list
}

// Secret says where on the host a credential is, and which server gets it. It never holds the value.
type Secret struct {
	URL      string   `json:"url"`
	Env      string   `json:"env,omitempty"`
	File     string   `json:"file,omitempty"`
	Username string   `json:"-"` // for basic authentication
	Header   string   `json:"-"` // sent as it is under this name
	Methods  []string `json:"methods"`

	Target proxy.Target `json:"-"`
	tls    bool
	where  string
}

var headerName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

func parseSecrets(n yamlfile.Node, network Network, dir string) (secrets []Secret) {
	for _, item := range n.List() {
		m := item.Fields("url", "env", "file", "username", "header", "methods")
		s := Secret{
			URL: m.Need("url", "https://index.example.com").Text(""), Env: m.Get("env").Text(""), File: m.Get("file").Text(""),
			Username: m.Get("username").Text(""), Header: m.Get("header").Text(""), where: item.Where(),
		}
		if s.File != "" && !filepath.IsAbs(s.File) {
			s.File = filepath.Join(dir, s.File)
		}
		for _, method := range m.Get("methods").List() {
			s.Methods = append(s.Methods, method.OneOf("", "GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"))
		}
		if len(s.Methods) == 0 {
			s.Methods = []string{http.MethodGet, http.MethodHead}
		}
		switch {
		case !s.parseURL(): // the text is not shown, as it may have a password in it
			m.Get("url").Failf("write it as https://HOST or https://HOST:PORT, with no user and no path", "is not the address of one server")
		case !slices.Concat(network.Setup, network.Build, network.Exec).Lists(s.Target):
			m.Get("url").Failf("add "+s.Target.String()+" to network.setup, network.build or network.exec", "no task may reach %s", s.URL)
		case slices.ContainsFunc(secrets, func(other Secret) bool { return other.Target == s.Target }):
			m.Get("url").Failf("keep one of them", "%s already has a secret", s.Target)
		case (s.Env == "") == (s.File == ""):
			item.Failf("give either `env: NAME` or `file: PATH`", "a secret needs exactly one source")
		case s.Username != "" && s.Header != "":
			item.Failf("keep `username` for basic authentication, or `header` for a header of your own", "has both username and header")
		case s.Header != "" && !headerName.MatchString(s.Header):
			m.Get("header").Failf("write only its name, such as X-Api-Key", "is not a header's name")
		}
		secrets = append(secrets, s)
	}
	return secrets
}

func (s *Secret) parseURL() bool {
	u, err := url.Parse(s.URL)
	if err != nil || u.User != nil || u.RawQuery != "" || strings.Trim(u.Path, "/") != "" || u.Scheme != "http" && u.Scheme != "https" {
		return false
	}
	s.tls = u.Scheme == "https"
	s.Target, err = proxy.TargetOf(u)
	return err == nil
}

// SecretFiles lists the files that hold secrets, which no task may be given.
func (p Policy) SecretFiles() (paths []string) {
	for _, s := range p.Secrets {
		if s.File != "" {
			paths = append(paths, s.File)
		}
	}
	return paths
}

// Read fetches the value from the host. Its errors never show any of it.
func (s Secret) Read() (proxy.Credential, error) {
	value, hint := os.Getenv(s.Env), "export it, and pass it on with `sudo --preserve-env="+s.Env+"`"
	if s.File != "" {
		text, err := yamlfile.Read(s.File)
		if hint = "put the secret in that file, on one line"; err != nil {
			return proxy.Credential{}, fault.Usage(hint, "%s: cannot read the secret for %s: %w", s.where, s.URL, err)
		}
		value = string(text)
	}
	value = strings.TrimSpace(value)
	switch {
	case value == "":
		return proxy.Credential{}, fault.Usage(hint, "%s: the secret for %s is missing: %s is empty", s.where, s.URL, cmp.Or(s.File, "$"+s.Env))
	case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r == 0x7f }):
		return proxy.Credential{}, fault.Usage("keep only the token, on one line", "%s: the secret for %s has a control character in it", s.where, s.URL)
	}
	c := proxy.Credential{Target: s.Target, TLS: s.tls, Methods: s.Methods, Header: "Authorization", Value: "Bearer " + value, Hidden: []string{value}}
	if s.Header != "" {
		c.Header, c.Value = s.Header, value
	} else if s.Username != "" {
		encoded := base64.StdEncoding.EncodeToString([]byte(s.Username + ":" + value))
		c.Value, c.Hidden = "Basic "+encoded, append(c.Hidden, encoded)
	}
	return c, nil
}
