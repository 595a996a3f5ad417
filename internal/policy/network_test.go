package policy

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/fault"
)

func loadText(t *testing.T, text string) (Policy, error) {
	dir := t.TempDir()
	if os.WriteFile(filepath.Join(dir, "p.yaml"), []byte(text), 0o600) != nil || os.WriteFile(filepath.Join(dir, "token"), []byte("hunter22\n"), 0o600) != nil {
		t.Fatal("cannot write")
	}
	return Load(filepath.Join(dir, "p.yaml"))
}

func TestBadNetworksAndSecrets(t *testing.T) {
	const listed = "network: {setup: [a.test]}\nsecrets: "
	for text, want := range map[string]string{
		"network: {run: [a.test]}":                                       `unknown key "run"`,
		"network: {exec: ['https://a.test']}":                            "is a URL",
		"network: {exec: ['a.test:0']}":                                  "is not a port",
		"network: {exec: ['*']}":                                         "is not a name",
		listed + "[{url: 'https://b.test', env: T}]":                     "no task may reach",
		listed + "[{url: 'https://me:hunter22@a.test', env: T}]":         "not the address of one server",
		listed + "[{url: 'https://a.test'}]":                             "exactly one source",
		listed + "[{url: 'https://a.test', value: hunter22}]":            `unknown key "value"`,
		listed + "[{url: 'https://a.test', env: T, methods: [TRACE]}]":   `unknown value "TRACE"`,
		listed + "[{url: 'https://a.test', env: T, header: 'A: b'}]":     "not a header's name",
		listed + "[&s {url: 'https://a.test', env: T, header: A-B}, *s]": "already has a secret",
	} {
		_, err := loadText(t, text)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || !strings.Contains(got, "p.yaml:") || strings.Contains(got, "hunter22") || fault.Hint(err) == "" {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestSecretsBecomeHeaders(t *testing.T) {
	t.Setenv("T", "hunter22")
	for keys, want := range map[string]string{
		"env: T": "Authorization: Bearer hunter22", "file: token, header: X-Key": "X-Key: hunter22", "env: T, username: me": "Authorization: Basic bWU6aHVudGVyMjI=",
	} {
		p, err := loadText(t, "network: {setup: [a.test]}\nsecrets: [{url: 'https://a.test', "+keys+"}]")
		if err != nil {
			t.Fatal(err)
		}
		c, err := p.Secrets[0].Read()
		if got := c.Header + ": " + c.Value; err != nil || got != want || !c.TLS || c.Target.String() != "a.test:443" {
			t.Errorf("%s: %s, %v", keys, got, err)
		}
		var again Policy
		text, _ := json.Marshal(p)
		if err := json.Unmarshal(text, &again); err != nil || again.Network.Setup.String() != "a.test" || strings.Contains(string(text), "hunter22") {
			t.Errorf("in run.json: %s, %v", text, err)
		}
	}
}
