package run

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/kbench-dev/kbench/examples"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/language/builtin"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/spec"
)

// Finding is the result of one of Doctor's checks.
type Finding struct {
	Check    string
	Detail   string
	Problem  error // carries the fix as its hint
	Optional bool  // the problem does not stop the chosen policy from working
}

// probe is a command that must run into a limit, or else succeed.
type probe struct {
	check, script, limit string
}

var probeLimits = policy.Limits{CPUs: 1, Memory: 64 << 20, Pids: 16, Disk: 1 << 20, Log: 64 << 10, Timeout: time.Minute}

// Each probe is bounded, so that it does no harm where its limit does not hold.
var probes = []probe{
	{"unprivileged user", `[ "$(id -u)" != 0 ] && grep -q '^CapEff:[[:space:]]*0*$' /proc/self/status`, ""},
	{"read-only root", `! touch /probe /usr/probe 2>/dev/null && [ ! -e /probe ] && [ ! -e /usr/probe ] && [ ! -e /home ] && touch probe`, ""},
	{"no network", `! grep : /proc/net/dev | grep -qvE '^ *(lo|sit0|tunl0|ip6tnl0|ip6gre0|gre0|gretap0|erspan0|ip_vti0|ip6_vti0):'`, ""},
	{"CPU limit", `[ "$(nproc)" -le 2 ]`, ""}, // gVisor never shows fewer than two
	{"memory limit", `head -c 512M /dev/zero | tail -n 1 | wc -c`, problem.LimitMemory},
	{"process limit", `for i in $(seq 500); do sleep 60 & done`, problem.LimitPids},
	{"disk limit", `head -c 8M /dev/zero >file`, problem.LimitDisk},
	{"log limit", `head -c 1M /dev/zero`, problem.LimitLog},
	{"timeout", `sleep 10`, problem.LimitTimeout},
}

// Doctor proves that sandboxes start here and that their limits bite. It passes
// each finding to found, and returns an error only for bad options.
func Doctor(ctx context.Context, o Options, found func(Finding)) error {
	h, err := newHost(&spec.Spec{}, o)
	if err != nil {
		return err
	}
	timed, _, cpuErr := lease.Plan(h.cores, h.policy.Limits.Run.CPUs)
	found(Finding{Check: "CPUs", Problem: cpuErr,
		Detail: cmp.Or(timed.Warning, fmt.Sprintf("workers on %v, the verifier on %d", timed.Workers, timed.Verifier))})
	var installed []string
	chosen := h.policy.Runtime
	for _, runtime := range []string{policy.Runc, policy.Runsc} {
		version, err := sandbox.RuntimeVersion(ctx, runtime)
		found(Finding{runtime, version, err, runtime == policy.Runsc && chosen != runtime})
		if err == nil {
			installed, h.policy.Runtime = append(installed, runtime), runtime
		}
	}
	if len(installed) == 0 {
		return nil
	}
	if err := h.open(ctx); err != nil {
		found(Finding{Check: "containerd", Problem: err})
		return nil
	}
	defer h.close()
	daemon, err := h.session.Client().Version(ctx)
	found(Finding{Check: "containerd", Problem: err, Detail: fmt.Sprintf("%s (%s), cgroup %s", daemon.Version, h.session.Address(), cgroupVersion())})
	compiler, compilerErr := language.CC.Find(h.spec, h.view)
	found(Finding{Check: "C compiler", Detail: strings.Join(compiler, " "), Problem: compilerErr})
	compiler, err = language.CXX.Find(h.spec, h.view)
	found(Finding{"C++ compiler", strings.Join(compiler, " "), err, true})

	for _, h.policy.Runtime = range installed {
		note := func(check, detail string, err error) {
			if ctx.Err() == nil {
				found(Finding{h.policy.Runtime + ": " + check, detail, err, h.policy.Runtime == policy.Runsc && chosen != policy.Runsc})
			}
		}
		err := h.probe(ctx, probe{script: "true"})
		if note("a sandbox starts", "", err); err != nil {
			continue
		}
		for _, p := range probes {
			note(p.check, "", h.probe(ctx, p))
		}
		if cpuErr == nil && compilerErr == nil {
			detail, err := h.timeExample(ctx, o)
			note("sealed timing", detail, err)
		}
	}
	return context.Cause(ctx)
}

func (h *host) probe(ctx context.Context, p probe) error {
	limits := probeLimits
	if p.limit == problem.LimitTimeout {
		limits.Timeout = 200 * time.Millisecond
	}
	if p.limit == problem.LimitPids {
		limits.Memory = 1 << 30 // under gVisor each process costs megabytes
	}
	outcome, err := h.exec(ctx, limits, Command{Args: []string{"sh", "-c", p.script}})
	hint := "update " + h.policy.Runtime + "; inside a container, kbench needs --privileged and a writable /sys/fs/cgroup"
	switch {
	case err != nil:
		return fault.Host(cmp.Or(fault.Hint(err), hint), "%v", err)
	case outcome.Exceeded != p.limit || p.limit == "" && outcome.Status != 0:
		return fault.Host(hint, "`%s` %s, having reached %s limit: %s", p.script, describeExit(outcome.Status),
			cmp.Or(outcome.Exceeded, "no"), lastLine(outcome.Log))
	}
	return nil
}

// timeExample takes an example through the whole pipeline, against itself.
func (h *host) timeExample(ctx context.Context, o Options) (string, error) {
	example, err := examples.Read("reduction")
	if err != nil {
		return "", err
	}
	dir, err := h.session.NewDir(example)
	defer os.RemoveAll(dir)
	if err != nil {
		return "", err
	}
	s, err := spec.Load(filepath.Join(dir, spec.FileName), builtin.Languages)
	if err != nil {
		return "", err
	}
	o.CacheSize = 1 << 30
	o.Chosen.Runtime, o.CacheDir, o.Progress = h.policy.Runtime, filepath.Join(dir, "cache"), report.NewProgress(io.Discard, 0, true)
	record, err := Check(ctx, s, o)
	return "identical code measured " + record.String(), err
}
