package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/formats"
	"github.com/kbench-dev/kbench/internal/run"
)

func newExec() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "exec [flags] -- COMMAND [ARG...]",
		Short: "Run a command in the sandbox that a candidate would get",
		Long: `Run a command in the sandbox that a candidate would get, under limits.run.
Standard input and output are passed through, and the status is the command's own:
124 if it timed out, and 137 if it was killed at another limit. A terminal is read
only with --interactive.`,
		Example: `  sudo kbench exec -- gcc --version
  sudo kbench exec --policy strict --workspace attempt --out results -- make test`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("name a command")
			}
			return nil
		},
		RunE: withOptions(runCommand),
	}
	addSandboxFlags(cmd)
	flags := cmd.Flags()
	flags.String("spec", "", "take the image, setup, policy, limits, toolchains and env from this spec `file`")
	flags.String("image", "", "host, a registry `reference` or an archive (default: the spec's, else host)")
	flags.StringP("workspace", "w", "", "start in a copy of `dir`")
	flags.String("out", "", "store events.jsonl in `dir`, and copy the workspace to dir/workspace afterwards")
	flags.StringArray("collect", nil, "copy out only this `path` of the workspace; may be repeated")
	flags.StringArrayP("env", "e", nil, "set `NAME=value`; may be repeated")
	flags.Duration("timeout", 0, "end the command after this `time` (default: limits.run.timeout)")
	flags.BoolP("interactive", "i", false, "pass standard input on even if it is a terminal")
	flags.SetInterspersed(false)
	return cmd
}

func runCommand(s settings, o run.Options, args []string) error {
	request, err := commandRequest(s)
	if err != nil {
		return err
	}
	o.OutDir = s.GetString("out")
	// The streams keep what a slow reader has not taken, so that it cannot prolong the lease. limits.run.log bounds that.
	command := environment.Command{Args: args, Stdout: standardOutput, Stderr: standardError, Workspace: s.GetString("workspace"), Collect: s.paths("collect")}
	if command.Env, err = commandEnv(s.cmd); err != nil {
		return err
	}
	// Reading a terminal would take what is typed for the shell, and stop a background job.
	if s.GetBool("interactive") || !term.IsTerminal(int(os.Stdin.Fd())) {
		command.Stdin = os.Stdin
	}
	code, err := environment.Exec(s.cmd.Context(), request, o.Environment(), command)
	if err != nil {
		return err
	}
	return status(code)
}

// commandRequest returns what the spec asks for, if there is one, with the flags on top of it.
func commandRequest(s settings) (r environment.Request, err error) {
	if path := s.GetString("spec"); path != "" {
		evalSpec, err := formats.Load(path, s.specOptions())
		if err != nil {
			return r, err
		}
		r = run.RequestOf(evalSpec)
	}
	if name := s.GetString("image"); name != "" {
		if r.Image, err = locateImage(name); err != nil {
			return r, err
		}
		if filepath.IsAbs(r.Image) {
			r.Private = append(r.Private, r.Image)
		}
	}
	if timeout := s.GetDuration("timeout"); timeout < 0 {
		return r, fault.Usage("write a time such as 30s or 5m", "--timeout %s is negative", timeout)
	} else if timeout > 0 {
		r.Limits.Run.Timeout = timeout
	}
	return r, nil
}

var archivePath = regexp.MustCompile(`^\.{0,2}/|\.(tar|tar\.gz|tgz|tar\.zst)$`)

// locateImage reads an image's name as a spec does.
func locateImage(name string) (string, error) {
	switch {
	case name == "host":
		return "", nil
	case archivePath.MatchString(name):
		return filepath.Abs(name)
	}
	return name, nil
}

func commandEnv(cmd *cobra.Command) ([]string, error) {
	env, err := cmd.Flags().GetStringArray("env")
	for _, entry := range env {
		if strings.Index(entry, "=") < 1 {
			return nil, fault.Usage("write NAME=value; nothing of the host's environment is passed on", "--env %q has no name or no value", entry)
		}
	}
	return env, err
}
