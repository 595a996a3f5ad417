package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/daemon"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/intake"
	"github.com/kbench-dev/kbench/internal/kernelgym"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/run"
	jobserver "github.com/kbench-dev/kbench/internal/server"
	"github.com/kbench-dev/kbench/internal/telemetry"
)

func newServe() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Give verdicts over HTTP, to callers that need no root",
		Long: `Take jobs over HTTP: a spec, its files and a candidate, as bytes. The flags fix the
toolchains, the images, the policy and the highest limits for all callers.

SIGTERM lets the accepted jobs finish, and the status is then 0. SIGINT, or a second
signal, interrupts them.`,
		Example: "  sudo kbench serve --group kbench\n  sudo kbench serve --listen 127.0.0.1:8700 --token-file tokens --toolchain /opt/torch --out jobs",
		Args:    cobra.NoArgs,
		RunE:    withOptions(serve),
	}
	addBuildFlags(cmd)
	f := cmd.Flags()
	f.StringArray("listen", []string{api.DefaultAddress}, "an `address`, as unix:PATH or HOST:PORT; may be repeated")
	f.String("group", "", "the `group` that may use a Unix socket (default: \""+jobserver.DefaultGroup+"\", if it exists)")
	f.String("token-file", "", "admit the callers over TCP that have a token in this `file`")
	f.Bool("no-auth", false, "admit anyone over TCP, as one caller")
	f.StringArray("allow-host", nil, "with --no-auth, a `name` by which callers reach this server; may be repeated")
	f.StringArray("image", nil, "an `image` that specs may name, besides the host; may be repeated")
	f.String("device", "", "cpu or gpu, for the jobs that name none (default: each spec's)")
	f.String("out", "", "keep jobs and records in `dir`, where they survive a restart")
	f.Int("max-queued", jobserver.DefaultQueued, "unfinished jobs of one caller")
	f.Int("max-running", 0, "jobs being built or timed at once (default: two per CPU, from 8 to 64)")
	f.Int("max-problems", intake.DefaultMaxProblems, "problems that stay loaded while no job uses them")
	f.Duration("max-lease", intake.DefaultMaxLease, "how long one job may have the timed CPUs, or a GPU, to itself")
	f.Duration("drain", 10*time.Minute, "how long the accepted jobs get after SIGTERM")
	f.Lookup("policy").Usage = "a built-in policy or a file, which sets the highest limits (default: \"default\")"
	f.Lookup("quiet").Usage = "print no line for each job"
	choices(cmd, "device", "cpu", "gpu")
	return cmd
}

func serve(s settings, o run.Options, _ []string) (err error) {
	ctx := s.cmd.Context()
	o.Progress = newProgress(true) // the steps of many jobs at once, by their paths on the server, would tell nobody anything
	warn := func(format string, args ...any) { o.Progress.Note("warning: "+format, args...) }
	doors, err := readDoors(s, warn)
	if err != nil {
		return err
	}
	queueOptions, err := readQueueOptions(s, warn, o.Progress.Note)
	if err != nil {
		return err
	}
	flushTraces, err := telemetry.Start(ctx, telemetry.Options{Version: o.Version, Leases: lease.Host, Warn: warn})
	if err != nil {
		return err
	}
	defer flushTraces()
	o.OutDir = queueOptions.Out
	judge, err := openIntake(s, o)
	if err != nil {
		return err
	}
	defer judge.Close()
	if err := judge.Start(ctx); err != nil {
		return err
	}
	listeners, err := doors.open(warn)
	defer closeListeners(listeners)
	if err != nil {
		return err
	}
	queue, err := jobserver.OpenQueue(kernelgym.Retrying(judge), queueOptions)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(queue.Close(), err) }()
	site := jobserver.New(queue, doors.access)
	defer site.Stop()
	if err := mountKernelGYM(site, queue, o); err != nil {
		return err
	}

	failed := make(chan error, len(listeners))
	for _, listener := range listeners {
		go func() { failed <- site.Serve(listener) }()
		o.Progress.Note("listening on %s", doors.describe(listener))
	}
	if n := queue.Status().Unfinished(); n > 0 {
		o.Progress.Note("taking up %d unfinished jobs", n)
	}
	_, _ = systemd.SdNotify(true, systemd.SdNotifyReady) // without systemd there is nobody to tell
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return drain(ctx, site, queue, s.GetDuration("drain"), queueOptions.Out != "", o.Progress)
	}
}

func openIntake(s settings, o run.Options) (*intake.Intake, error) {
	offered := intake.Options{
		Run: o, Images: s.GetStringSlice("image"), Device: s.GetString("device"),
		MaxProblems: s.GetInt("max-problems"), MaxLease: s.GetDuration("max-lease"),
	}
	switch {
	case offered.MaxProblems < 1 || offered.MaxProblems > 4096:
		return nil, fault.Usage("use 1 to 4096", "--max-problems %q is out of range", s.GetString("max-problems"))
	case offered.MaxLease <= 0:
		return nil, fault.Usage("write a time such as 90s or 10m", "--max-lease %q is not a positive time", s.GetString("max-lease"))
	}
	return intake.Open(offered)
}

func readQueueOptions(s settings, warn, log func(string, ...any)) (jobserver.Options, error) {
	limits := jobserver.Limits{Queued: s.GetInt("max-queued"), Running: s.GetInt("max-running")}
	switch {
	case limits.Queued < 1 || limits.Queued > 100_000:
		return jobserver.Options{}, fault.Usage("use 1 to 100000", "--max-queued %q is out of range", s.GetString("max-queued"))
	case limits.Running < 0 || limits.Running > 1024:
		return jobserver.Options{}, fault.Usage("use 1 to 1024, or 0 for the default", "--max-running %q is out of range", s.GetString("max-running"))
	case s.GetDuration("drain") < 0:
		return jobserver.Options{}, fault.Usage("write a time such as 90s or 10m", "--drain %q is negative", s.GetString("drain"))
	}
	if s.GetBool("quiet") {
		log = nil
	}
	dirs, err := daemon.DirsAt(s.GetString("state-dir"))
	return jobserver.Options{Out: s.GetString("out"), Scratch: filepath.Join(dirs.Data, "serve"), Limits: limits, Warn: warn, Log: log}, err
}

// drain follows the first signal, which ended ctx. It returns errDrained if no job was interrupted.
func drain(ctx context.Context, site *jobserver.Server, queue *jobserver.Queue, patience time.Duration, stored bool, progress *report.Progress) error {
	result := context.Cause(ctx)
	if !errors.Is(result, status(128+syscall.SIGINT)) {
		draining, stop := signal.NotifyContext(context.WithoutCancel(ctx), os.Interrupt, syscall.SIGTERM)
		defer stop()
		draining, cancel := context.WithTimeout(draining, patience)
		defer cancel()
		if n := queue.Status().Unfinished(); n > 0 {
			progress.Note("finishing %d jobs, for up to %s; another signal interrupts them", n, patience)
		}
		if site.Drain(draining); queue.Status().Unfinished() == 0 {
			result = errDrained
		}
	}
	switch n := queue.Status().Unfinished(); {
	case n > 0 && stored:
		progress.Note("%d unfinished jobs will run when a server next starts with this --out", n)
	case n > 0:
		progress.Note("dropping %d unfinished jobs, which --out would have kept", n)
	}
	return result
}
