package intake

import (
	"cmp"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/run"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// offer is what the owner lets callers use. It compares their words with its own, and never looks one up on the host.
type offer struct {
	environment environment.Options
	policy      string
	toolchains  []string // absolute
	images      []string
	device      string

	mu      sync.Mutex
	choices map[string]bool // the lists of toolchains that have been used
}

const (
	// maxChoices bounds the lists of toolchains, as each has mounts that stay until the server stops.
	maxChoices = 64

	// A call may have as much data as a worker may have memory, but never less than a usual window.
	leastData = 256 << 20
	// A GPU holds most of that data in memory of its own.
	gpuDataFactor = 4
)

func newOffer(o Options) (*offer, error) {
	f := &offer{environment: o.Run.Environment(), device: o.Device, choices: map[string]bool{}}
	if !slices.Contains([]string{"", spec.CPU, spec.GPU}, o.Device) {
		return nil, fault.Usage("use cpu or gpu", "unknown value %q for --device", o.Device)
	}
	terms, err := environment.Vet(environment.Request{}, f.environment)
	if err != nil {
		return nil, err
	}
	f.policy, f.environment.Progress = terms.Policy.Name, report.NewProgress(io.Discard, 0, true)
	for _, toolchain := range o.Run.Toolchains {
		absolute, err := filepath.Abs(toolchain)
		if err != nil {
			return nil, err
		}
		f.toolchains = append(f.toolchains, absolute)
	}
	for _, image := range o.Images {
		if spec.IsArchive(image) { // a relative name in a spec would be one of the request's own files
			if image, err = filepath.Abs(image); err != nil {
				return nil, err
			}
		}
		f.images = append(f.images, image)
	}
	return f, nil
}

// offered returns the hint for a choice that is not among the owner's.
func offered(flag string, choices []string) string {
	if len(choices) == 0 {
		return "remove it; the server has none, and its owner can add one with " + flag
	}
	return "it offers " + strings.Join(choices, ", ") + "; its owner can change that with " + flag
}

func refuse(n yamlfile.Node, err error) { n.Failf(fault.Hint(err), "%v", err) }

func (f *offer) toolchain(path string) (string, error) {
	if clean := filepath.Clean(path); slices.Contains(f.toolchains, clean) {
		return clean, nil
	}
	return "", fault.Usage(offered("--toolchain", f.toolchains), "the server does not offer the toolchain %.200q", path)
}

// showsToTasks reports whether a path is written as lying in a part of the host that any task may see.
func (f *offer) showsToTasks(path string) bool {
	return path == filepath.Clean(path) && slices.ContainsFunc(append([]string{"/usr", "/bin"}, f.toolchains...),
		func(dir string) bool { return strings.HasPrefix(path, dir+"/") })
}

// checkPolicyName lets a built-in policy pass, as it has no network and no secret. admit then compares it with the owner's.
func (f *offer) checkPolicyName(name string) error {
	if name == "" || !policy.IsFile(name) || name == f.policy && filepath.IsAbs(name) {
		return nil
	}
	return fault.Usage("remove it; the server's owner chooses with --policy, and `limits` in a spec can lower the limits",
		"the server does not offer the policy %.200q", name)
}

// admit settles what a spec's tasks get, which is never more than the owner's own choices would give them.
// It moves the spec's toolchains into the sender's, where each is listed once.
func (f *offer) admit(s *spec.Spec, o api.Options) (sender run.Sender, err error) {
	if f.device == spec.CPU && s.Problem.GPU {
		return sender, fault.Usage("use `device: cpu`, or another server", "%s: the server judges only on the CPU", s.Path)
	}
	if err := f.checkPolicyName(o.Policy); err != nil {
		return sender, err
	}
	floor := language.Of(s).Floor()
	owners, err := environment.Vet(environment.Request{Floor: floor}, f.environment)
	if err != nil {
		return sender, fault.Host(fault.Hint(err), "the server's own settings: %s", err.Error())
	}
	sender.Chosen = environment.Isolation{Policy: cmp.Or(o.Policy, s.Policy, f.policy), Runtime: o.Runtime}
	if o.Runtime == "" && (sender.Chosen.Policy == f.policy || owners.Policy.Runtime == policy.Runsc) {
		sender.Chosen.Runtime = owners.Policy.Runtime
	}
	theirs, err := environment.Vet(environment.Request{Floor: floor, Limits: s.Limits},
		environment.Options{Chosen: sender.Chosen, Progress: f.environment.Progress})
	if err != nil {
		return sender, err
	}
	if owners.Policy.Runtime == policy.Runsc && theirs.Policy.Runtime != policy.Runsc {
		return sender, fault.Usage("remove --runtime", "the server runs every task under runsc, and does not offer %s", theirs.Policy.Runtime)
	}
	// A reference's build and a verifier's command get the policy's limits, however low the spec's are.
	if which := firstExcess(theirs.Base, owners.Base); which != "" {
		return sender, fault.Usage("leave the policy to the server", "the server does not offer the policy %q, in which %s", sender.Chosen.Policy, which)
	}
	if which := firstExcess(theirs.Policy.Limits, owners.Base); which != "" {
		return sender, fault.Usage("lower it, or ask the server's owner for a --policy that allows it", "%s: %s", s.Path, which)
	}
	sender.MaxData = max(owners.Base.Run.Memory, leastData)
	if s.Problem.GPU {
		sender.MaxData *= gpuDataFactor
	}
	sender.Toolchains, err = f.chooseToolchains(o.Toolchains, s.Toolchains)
	s.Toolchains = nil
	return sender, err
}

// firstExcess describes a limit that is higher than the most allowed, or returns "". The setup's do not matter, as none runs.
func firstExcess(asked, most policy.Stages) string {
	return cmp.Or(excess("build", asked.Build, most.Build), excess("run", asked.Run, most.Run))
}

func excess(stage string, asked, most policy.Limits) string {
	if most.AtLeast(asked) == most {
		return ""
	}
	return "limits." + stage + "." + cmp.Or(
		over("cpus", asked.CPUs, most.CPUs), over("memory", asked.Memory, most.Memory), over("pids", asked.Pids, most.Pids),
		over("disk", asked.Disk, most.Disk), over("log", asked.Log, most.Log), over("timeout", asked.Timeout, most.Timeout),
		over("stack", asked.Stack, most.Stack))
}

func over[T cmp.Ordered](key string, asked, most T) string {
	if asked <= most {
		return ""
	}
	return fmt.Sprintf("%s is %v, and the server allows %v", key, asked, most)
}

// chooseToolchains puts the options' before the spec's, as a local run does. If the options name none, all the others follow.
func (f *offer) chooseToolchains(ofOptions, ofSpec []string) (chosen []string, err error) {
	wanted := slices.Concat(ofOptions, ofSpec)
	if len(ofOptions) == 0 {
		wanted = append(wanted, f.toolchains...)
	}
	for _, path := range wanted {
		if path, err = f.toolchain(path); err != nil {
			return nil, err
		}
		if !slices.Contains(chosen, path) {
			chosen = append(chosen, path)
		}
	}
	if slices.Equal(chosen, f.toolchains) {
		return chosen, nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	key := strings.Join(chosen, "\x00")
	if !f.choices[key] && len(f.choices) >= maxChoices {
		return nil, fault.Host("name no toolchain, to get all that it offers", "the server has had %d other lists of toolchains, which is its limit", maxChoices)
	}
	f.choices[key] = true
	return chosen, nil
}
