package environment

import (
	"cmp"
	"slices"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/image"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/proxy"
)

// Request is what a spec asks of its tasks' surroundings. The zero Request is the host, under the user's policy.
type Request struct {
	Name       string        // the spec's
	Path       string        // of its file, or ""
	Policy     string        // "" if it names none
	Limits     policy.Stages // overrides of the policy's
	Floor      policy.Stages // the least that it needs of a built-in policy's limits
	Image      string        // a registry reference, the absolute path of an archive, or "" for the host
	Toolchains []string
	Setup      [][]string // commands
	Vars       []string   // NAME=value
	Private    []string   // paths that no task may see
}

// Terms is a Request with the user's choices applied.
type Terms struct {
	Request    Request
	Policy     policy.Policy // with the request's limits and the chosen runtime
	Base       policy.Stages // the limits before the request's
	Toolchains []string      // the user's, and then the request's
}

// Vet checks all of a request that can be checked without root.
func Vet(r Request, o Options) (t Terms, err error) {
	t = Terms{Request: r, Toolchains: slices.Concat(o.Toolchains, r.Toolchains)}
	if t.Policy, err = policy.Load(cmp.Or(o.Chosen.Policy, r.Policy, o.Configured.Policy, policy.Default)); err != nil {
		return t, err
	}
	if t.Policy.Runtime, err = chooseRuntime(t.Policy.Runtime, o); err != nil {
		return t, err
	}
	t.Base = t.Policy.Limits
	if !policy.IsFile(t.Policy.Name) {
		t.Base.Build = t.Base.Build.AtLeast(r.Floor.Build)
		t.Base.Run = t.Base.Run.AtLeast(r.Floor.Run)
	}
	t.Policy.Limits = t.Base.With(r.Limits)

	if r.Image != "" {
		if err := image.CheckName(r.Image); err != nil {
			return t, err
		}
	}
	if r.Path != "" { // a missing secret is better found now than in every candidate's build
		if _, err := t.credentials(t.Policy.Network.Build); err != nil {
			return t, err
		}
	}
	for _, toolchain := range t.Toolchains {
		if err := image.CheckToolchain(toolchain); err != nil {
			return t, err
		}
	}
	return t, nil
}

func chooseRuntime(ofPolicy string, o Options) (string, error) {
	for _, runtime := range []string{o.Chosen.Runtime, o.Configured.Runtime} {
		if !slices.Contains([]string{"", policy.Runc, policy.Runsc}, runtime) {
			return "", fault.Usage("use runc or runsc", "unknown runtime %q", runtime)
		}
	}
	wanted := ofPolicy
	// A config file may add gVisor to a policy, but not take it away.
	if o.Configured.Runtime == policy.Runsc {
		wanted = policy.Runsc
	}
	if o.Chosen.Runtime == policy.Runc && wanted == policy.Runsc {
		o.Progress.Note("warning: running under runc as asked, without the gVisor that the policy or the config file wants")
	}
	return cmp.Or(o.Chosen.Runtime, wanted), nil
}

// credentials reads the secrets of the servers that allow lists.
func (t Terms) credentials(allow proxy.Allowlist) (all []proxy.Credential, err error) {
	for _, secret := range t.Policy.Secrets {
		if allow.Lists(secret.Target) {
			credential, err := secret.Read()
			if err != nil {
				return nil, err
			}
			all = append(all, credential)
		}
	}
	return all, nil
}
