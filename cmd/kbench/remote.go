package main

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/client"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/run"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// noServer is the value of --server that rules one out.
const noServer = "none"

// ownersFlags are those that only `kbench serve` can set for a server's jobs.
var ownersFlags = []string{"address", "state-dir", "cache", "cache-size", "jobs", "gpus", "gpu-allow"}

func addServerFlags(cmd *cobra.Command) {
	cmd.Flags().String("server", "", "use the server at `address`: unix:PATH, HOST:PORT, a URL, or \""+noServer+"\" (default, unless root: "+api.DefaultAddress+" if it answers)")
	cmd.Flags().String("token-file", "", "read the server's token from `file` (default: $KBENCH_TOKEN)")
}

func addWhichServerFlag(cmd *cobra.Command) {
	cmd.Flags().Bool("which-server", false, "only print the address of the server that can run this command, or nothing if it needs root")
}

// server is where a command's jobs go.
type server struct {
	client *client.Client // nil runs them in this process
	named  bool           // the user chose it
	silent error          // why the default one gave no answer, if it was asked
}

// withServer is withOptions for the commands that have addServerFlags.
func withServer(body func(s settings, o run.Options, args []string) error) func(*cobra.Command, []string) error {
	return withOptions(func(s settings, o run.Options, args []string) (err error) {
		if s.server, err = s.findServer(o.Progress); err != nil {
			return err
		}
		// Never from a variable, which would make every run succeed with no verdict.
		onlyAsked, _ := s.cmd.Flags().GetBool("which-server")
		if s.server.client == nil {
			switch {
			case s.cmd.Flags().Changed("token-file"):
				return fault.Usage("add --server ADDRESS", "--token-file applies only to a server")
			case onlyAsked:
				return nil
			}
			return body(s, o, args)
		}
		defer s.server.client.Close()
		err = s.refuseOwnersFlags()
		switch {
		case onlyAsked && err != nil && !s.server.named:
			o.Progress.Note("note: %s", err)
			return nil
		case onlyAsked:
			return printf("%s\n", s.server.client.Address())
		case err != nil:
			return err
		}
		s.warnOfOwnersVariables(o.Progress)
		return body(s, o, args)
	})
}

func (s settings) findServer(progress *report.Progress) (found server, err error) {
	address := s.GetString("server")
	if address == noServer || address == "" && os.Geteuid() == 0 {
		return found, nil
	}
	config := client.Config{Address: cmp.Or(address, api.DefaultAddress), Waiting: noteNowAndThen(progress)}
	if config.Token, err = s.token(); err != nil {
		return found, err
	}
	if found.client, err = client.New(config); err != nil {
		return server{}, err
	}
	if found.named = address != ""; !found.named {
		ctx, stop := context.WithTimeout(s.cmd.Context(), 10*time.Second)
		defer stop()
		if err := found.client.Ping(ctx); err != nil {
			return server{silent: err}, nil // what needs no root still works, and explain tells the rest
		}
	}
	return found, nil
}

// noteNowAndThen keeps a batch's many jobs from each saying why they wait.
func noteNowAndThen(progress *report.Progress) func(why string) {
	var mu sync.Mutex
	var last time.Time
	return func(why string) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(last) > time.Minute {
			last = time.Now()
			progress.Status("waiting for the server: %s", report.Plain(why))
		}
	}
}

func (s settings) token() (string, error) {
	path, variable := s.GetString("token-file"), strings.TrimSpace(os.Getenv("KBENCH_TOKEN"))
	if path == "" || variable != "" && !s.cmd.Flags().Changed("token-file") {
		return variable, nil
	}
	return client.ReadToken(path)
}

func (s settings) refuseOwnersFlags() error {
	for _, name := range ownersFlags {
		if s.cmd.Flags().Changed(name) {
			return fault.Usage("remove it, or run with sudo and --server "+noServer,
				"--%s cannot apply through the server at %s, whose owner sets it", name, s.server.client.Address())
		}
	}
	return nil
}

// warnOfOwnersVariables does not refuse them, as they are often set for a whole machine.
func (s settings) warnOfOwnersVariables(progress *report.Progress) {
	var set []string
	for _, name := range ownersFlags {
		if variable := "KBENCH_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")); os.Getenv(variable) != "" {
			set = append(set, variable)
		}
	}
	if os.Getenv("CUDA_VISIBLE_DEVICES") != "" {
		set = append(set, "CUDA_VISIBLE_DEVICES")
	}
	if len(set) > 0 {
		progress.Note("warning: the server at %s has its own settings in place of %s", s.server.client.Address(), strings.Join(set, ", "))
	}
}

// remoteOptions returns the flags that apply through a server.
func (s settings) remoteOptions(o run.Options) run.RemoteOptions {
	job := api.Options{Runtime: o.Chosen.Runtime, Policy: o.Chosen.Policy}
	if s.cmd.Flags().Lookup("cases") != nil { // kernelbench has a --device too, which is in its specs already
		job.Device, job.Cases = s.specOptions().Device, s.specOptions().Cases
	}
	if o.Configured.Runtime != policy.Runc { // a config file may add gVisor, but not take it away
		job.Runtime = cmp.Or(job.Runtime, o.Configured.Runtime)
	}
	for _, dir := range o.Toolchains {
		if absolute, err := filepath.Abs(dir); err == nil {
			dir = absolute
		}
		job.Toolchains = append(job.Toolchains, dir)
	}
	return run.RemoteOptions{Client: s.server.client, Job: job, ConfiguredPolicy: o.Configured.Policy, OutDir: o.OutDir, Progress: o.Progress}
}

// explain tells a user who is not root of the other way.
func (s server) explain(err error) error {
	switch {
	case !errors.Is(err, sandbox.ErrNeedsRoot):
		return err
	case errors.Is(s.silent, os.ErrPermission) && hasDefaultSocket():
		return fault.Host("run it again with sudo, or "+fault.Hint(s.silent), "%w, and you %w", err, s.silent)
	}
	return fault.Host("run it again with sudo, or use a server: start one with `sudo kbench serve`, or name one with --server; "+
		"the candidates themselves never run as root", "%w", err)
}

// hasDefaultSocket tells a server that refuses this user from none at all. Without one, its folder is often closed too.
func hasDefaultSocket() bool {
	_, err := os.Stat(strings.TrimPrefix(api.DefaultAddress, "unix:"))
	return err == nil
}
