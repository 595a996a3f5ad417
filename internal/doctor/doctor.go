// Package doctor proves that sandboxes start on this host, and that their limits bite.
package doctor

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
	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/language/builtin"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/run"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/spec"
)

// Finding is the result of one check.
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

// Examine passes each finding to found, and returns an error only for bad options.
func Examine(ctx context.Context, o run.Options, found func(Finding)) error {
	terms, err := environment.Vet(environment.Request{}, o.Environment())
	if err != nil {
		return err
	}
	cores, err := lease.Cores()
	if err != nil {
		return err
	}
	d := &doctor{options: o, terms: terms, found: found}
	hasCPUs := d.checkCPUs(cores)
	installed := d.checkRuntimes(ctx)
	if len(installed) == 0 {
		return nil
	}
	if d.host, err = environment.NewHost(o.Environment()); err != nil {
		return err
	}
	defer d.host.Close()
	scope := d.checkDaemon(ctx, installed[0])
	if scope == nil {
		return nil
	}
	hasCompiler := d.checkCompilers(scope)
	for _, runtime := range installed {
		d.checkSandbox(ctx, runtime, hasCPUs, hasCompiler)
	}
	return context.Cause(ctx)
}

type doctor struct {
	options run.Options
	terms   environment.Terms
	host    *environment.Host
	found   func(Finding)
}

// isOptional reports whether the chosen policy works without a runtime. The verifier always needs runc.
func (d *doctor) isOptional(runtime string) bool {
	return runtime != policy.Runc && runtime != d.terms.Policy.Runtime
}

func (d *doctor) enter(ctx context.Context, runtime string) (*environment.Scope, error) {
	terms := d.terms
	terms.Policy.Runtime = runtime
	return d.host.Enter(ctx, terms)
}

func (d *doctor) checkCPUs(cores []lease.Core) (enough bool) {
	timed, _, err := lease.Plan(cores, d.terms.Policy.Limits.Run.CPUs)
	d.found(Finding{Check: "CPUs", Problem: err,
		Detail: cmp.Or(timed.Warning, fmt.Sprintf("workers on %v, the verifier on %d", timed.Workers, timed.Verifier))})
	return err == nil
}

func (d *doctor) checkRuntimes(ctx context.Context) (installed []string) {
	for _, runtime := range []string{policy.Runc, policy.Runsc} {
		version, err := sandbox.RuntimeVersion(ctx, runtime)
		d.found(Finding{Check: runtime, Detail: version, Problem: err, Optional: d.isOptional(runtime)})
		if err == nil {
			installed = append(installed, runtime)
		}
	}
	return installed
}

// checkDaemon returns nil if there is no session to be had.
func (d *doctor) checkDaemon(ctx context.Context, runtime string) *environment.Scope {
	scope, err := d.enter(ctx, runtime)
	if err != nil {
		d.found(Finding{Check: "containerd", Problem: err})
		return nil
	}
	version, err := d.host.DaemonVersion(ctx)
	d.found(Finding{Check: "containerd", Problem: err, Detail: fmt.Sprintf("%s (%s), cgroup %s", version, scope.Session().Address(), cgroup.Version())})
	return scope
}

func (d *doctor) checkCompilers(scope *environment.Scope) (hasC bool) {
	c, cErr := language.CC.Find(&spec.Spec{}, scope.View())
	d.found(Finding{Check: "C compiler", Detail: strings.Join(c, " "), Problem: cErr})
	cpp, err := language.CXX.Find(&spec.Spec{}, scope.View())
	d.found(Finding{Check: "C++ compiler", Detail: strings.Join(cpp, " "), Problem: err, Optional: true})
	return cErr == nil
}

func (d *doctor) checkSandbox(ctx context.Context, runtime string, hasCPUs, hasCompiler bool) {
	note := func(check, detail string, err error) {
		if ctx.Err() == nil {
			d.found(Finding{Check: runtime + ": " + check, Detail: detail, Problem: err, Optional: d.isOptional(runtime)})
		}
	}
	scope, err := d.enter(ctx, runtime)
	if err == nil {
		err = probe{script: "true"}.run(ctx, scope, runtime)
	}
	note("a sandbox starts", "", err)
	if err != nil {
		return
	}
	for _, p := range probes {
		note(p.check, "", p.run(ctx, scope, runtime))
	}
	if hasCPUs && hasCompiler {
		detail, err := d.timeExample(ctx, scope, runtime)
		note("sealed timing", detail, err)
	}
	if hasCPUs && runtime == d.terms.Policy.Runtime {
		d.checkGPUs(ctx, scope, runtime)
	}
}

func (p probe) run(ctx context.Context, scope *environment.Scope, runtime string) error {
	limits := probeLimits
	if p.limit == problem.LimitTimeout {
		limits.Timeout = 200 * time.Millisecond
	}
	if p.limit == problem.LimitPids {
		limits.Memory = 1 << 30 // under gVisor each process costs megabytes
	}
	outcome, err := scope.Run(ctx, limits, environment.Command{Args: []string{"sh", "-c", p.script}})
	hint := "update " + runtime + "; inside a container, kbench needs --privileged and a writable /sys/fs/cgroup"
	switch {
	case err != nil:
		return fault.Host(cmp.Or(fault.Hint(err), hint), "%v", err)
	case outcome.Exceeded != p.limit || p.limit == "" && outcome.Status != 0:
		return fault.Host(hint, "`%s` %s, having reached %s limit: %s", p.script, blame.DescribeExit(outcome.Status),
			cmp.Or(outcome.Exceeded, "no"), blame.LastLine(outcome.Log))
	}
	return nil
}

// timeExample takes an example through the whole pipeline, against itself.
func (d *doctor) timeExample(ctx context.Context, scope *environment.Scope, runtime string) (string, error) {
	example, err := examples.Read("reduction")
	if err != nil {
		return "", err
	}
	return withProblem(scope, d.options, runtime, example, func(service *run.Service, s *spec.Spec) (string, error) {
		record, err := service.Check(ctx, s)
		return "identical code measured " + record.String(), err
	})
}

// withProblem gives a test a spec, and a quiet service with a cache of its own.
func withProblem(scope *environment.Scope, o run.Options, runtime string, folder files.Set,
	test func(*run.Service, *spec.Spec) (detail string, err error),
) (string, error) {
	dir, err := scope.Session().NewDir(folder)
	defer os.RemoveAll(dir)
	if err != nil {
		return "", err
	}
	s, err := spec.Load(filepath.Join(dir, spec.FileName), builtin.Languages)
	if err != nil {
		return "", err
	}
	o.Chosen.Runtime, o.Progress = runtime, report.NewProgress(io.Discard, 0, true)
	o.CacheDir, o.CacheSize = filepath.Join(dir, "cache"), 1<<30
	service, err := run.Open(o)
	if err != nil {
		return "", err
	}
	defer service.Close()
	return test(service, s)
}
