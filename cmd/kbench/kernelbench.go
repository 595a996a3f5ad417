package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/flock"
	"github.com/kbench-dev/kbench/internal/kernelbench"
	"github.com/kbench-dev/kbench/internal/owner"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/run"
	"github.com/kbench-dev/kbench/internal/store"
)

func newKernelBench() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "kernelbench RUN_DIR --root CHECKOUT",
		Short: "Evaluate a KernelBench run directory",
		Long: `Evaluate every sample in a KernelBench run directory, write eval_results.json there,
and print fast_p and pass@k. kbench's own records go to RUN_DIR/kbench. The status
is 3 if the host or kbench kept some sample from being judged, and otherwise 0.`,
		Example: "  sudo kbench kernelbench runs/mine --root . --toolchain .venv\n" +
			"  sudo kbench kernelbench runs/mine --root . --toolchain .venv --device cpu --shrink 1MiB\n" +
			"  sudo kbench kernelbench runs/mine --root . --level 2 --problems 1-10,19 --set tolerance.rtol=0.01",
		Args: cobra.ExactArgs(1),
		RunE: withServer(runKernelBench),
	}
	addBuildFlags(cmd)
	addServerFlags(cmd)
	addFormatFlag(cmd, report.PlainFormats)
	f := cmd.Flags()
	f.String("root", "", "the KernelBench checkout's `dir`")
	f.String("level", "", "the `levels` to evaluate, if the directory has several: 2, 1,3 or 1-3")
	f.StringArray("problems", nil, "evaluate only these problems: a `list` such as 1-10,19, or 2:40 for problem 40 of level 2")
	f.StringArray("set", nil, "give every problem's spec `KEY=VALUE`, such as tolerance.rtol=0.01; the value is YAML; may be repeated")
	f.String("device", "gpu", "gpu or cpu")
	f.String("precision", "float32", "float32, float16, bfloat16 or float64")
	f.String("baseline", "eager", "what is timed: eager or compile")
	f.String("oracle", "", "what is believed: float32 or float64")
	f.String("image", "host", "as in a spec")
	f.String("shrink", "", "reduce each problem's sizes until a call and its weights take about this `size`")
	f.String("shard", "", "evaluate only part `I/N` of the problems")
	f.Bool("resume", false, "skip the samples that already have a keep or reject with these keys and this --shrink")
	_ = cmd.MarkFlagRequired("root")
	cmd.Args = cobra.MatchAll(cmd.Args, func(cmd *cobra.Command, _ []string) error { return cmd.ValidateRequiredFlags() })
	return cmd
}

// keyFlags are short for --set with a spec's key of the same name.
var keyFlags = []string{"device", "precision", "baseline", "oracle", "image"}

func kernelBenchSettings(s settings) (settings kernelbench.Settings, err error) {
	for _, key := range keyFlags {
		if value := s.GetString(key); value != "" {
			settings.SetText(key, value)
		}
	}
	if _, err := os.Stat(s.GetString("image")); err == nil && s.GetString("image") != "host" {
		archive, err := filepath.Abs(s.GetString("image"))
		if err != nil {
			return settings, err
		}
		settings.SetText("image", archive)
	}
	for _, assignment := range repeatedFlag(s.cmd, "set") {
		key, err := settings.Set(assignment)
		if err != nil {
			return settings, err
		}
		if slices.Contains(keyFlags, key) && s.cmd.Flags().Changed(key) {
			return settings, fault.Usage("keep one of them", "--%s and --set %q set the same key", key, assignment)
		}
	}
	size, err := policy.ParseSize(cmp.Or(s.GetString("shrink"), "0"))
	if err != nil {
		return settings, fault.Usage("write a size such as 1MiB or 2GiB", "--shrink: %w", err)
	}
	if size > 0 && s.server.client != nil {
		return settings, fault.Usage("remove it, or run with sudo and --server "+noServer, "--shrink cannot apply through the server at %s", s.server.client.Address())
	}
	settings.ShrinkTo = int64(size)
	return settings, nil
}

// repeatedFlag returns the values as they were typed. Viper would read them as CSV, and lose an empty one.
func repeatedFlag(cmd *cobra.Command, name string) []string {
	return cmd.Flags().Lookup(name).Value.(interface{ GetSlice() []string }).GetSlice()
}

// kernelBenchRun is one use of the command, with its flags read.
type kernelBenchRun struct {
	dir      string
	format   string
	shard    candidate.Shard
	settings kernelbench.Settings
	levels   []kernelbench.Level
}

func newKernelBenchRun(s settings, dir string) (k kernelBenchRun, err error) {
	k.dir = dir
	if k.format, err = s.oneOf("format", report.PlainFormats); err != nil {
		return k, err
	}
	if k.shard, err = candidate.ParseShard(s.GetString("shard")); err != nil {
		return k, err
	}
	if k.settings, err = kernelBenchSettings(s); err != nil {
		return k, err
	}
	choice, err := kernelbench.ParseChoice(s.GetString("level"), repeatedFlag(s.cmd, "problems"))
	if err != nil {
		return k, err
	}
	if k.levels, err = kernelbench.Find(dir, s.GetString("root"), choice); err != nil {
		return k, err
	}
	if _, err := k.levels[0].Chosen[0].Spec(k.settings); err != nil { // all problems have the same keys
		return k, err
	}
	return k, k.checkResultsFiles()
}

func (k kernelBenchRun) stores() string { return filepath.Join(k.dir, "kbench") }

func (k kernelBenchRun) resultsFile(level kernelbench.Level) string {
	if len(k.levels) > 1 {
		return level.OwnResultsFile()
	}
	return kernelbench.ResultsFile
}

// checkResultsFiles keeps kbench from replacing what KernelBench's own evaluation wrote.
func (k kernelBenchRun) checkResultsFiles() error {
	if _, err := os.Stat(k.stores()); err == nil {
		return nil
	}
	names := []string{kernelbench.ResultsFile} // a later run of one level would replace it
	for _, level := range k.levels {
		names = append(names, k.resultsFile(level))
	}
	for _, name := range names {
		if _, err := os.Lstat(filepath.Join(k.dir, name)); err == nil {
			return fault.Usage("move it away first", "%q already has an %s that kbench did not write", k.dir, name)
		}
	}
	return nil
}

func (k kernelBenchRun) problemsOf(level kernelbench.Level) []kernelbench.Problem {
	return slices.DeleteFunc(slices.Clone(level.Chosen), func(p kernelbench.Problem) bool { return !k.shard.Holds(p.Name) })
}

func runKernelBench(s settings, o run.Options, args []string) error {
	k, err := newKernelBenchRun(s, args[0])
	if err != nil {
		return err
	}
	undecided, err := k.evaluate(s, o)
	if err != nil {
		return err
	}
	for _, level := range k.levels {
		summary, err := k.writeResults(s.cmd.Context(), level)
		if err != nil {
			return err
		}
		if len(k.levels) > 1 {
			summary = fmt.Sprintf("level %d, in %s:\n%s", level.Number, k.resultsFile(level), summary)
		}
		if k.format != "text" {
			o.Progress.Note("%s", strings.TrimSpace(summary))
		} else if err := printf("\n%s", summary); err != nil {
			return err
		}
	}
	if undecided {
		return statusCannot
	}
	return nil
}

// evaluate prints and stores the records. undecided means that the host or kbench kept a sample from being judged.
func (k kernelBenchRun) evaluate(s settings, o run.Options) (undecided bool, err error) {
	// Every store is opened first, so that one which cannot be used is found before hours of work.
	var stores []*store.Store
	defer func() {
		for _, stored := range stores {
			err = cmp.Or(err, stored.Close())
		}
	}()
	var names []string
	for _, level := range k.levels {
		stored, err := store.Open(level.Store(k.stores(), k.shard.String()), s.GetBool("resume"))
		if err != nil {
			return false, err
		}
		stores = append(stores, stored)
		for _, p := range k.problemsOf(level) {
			names = append(names, p.Samples...)
		}
	}
	writer := report.NewWriter(k.format, stdout{}, report.Style{Color: useColor(), Names: names})
	for i, level := range k.levels {
		o.OutDir = level.Store(k.stores(), k.shard.String())
		var inLevel bool
		inLevel, err = s.evaluateSuite(o, kernelbench.Suite(k.problemsOf(level), k.settings), stores[i], writer)
		undecided = undecided || inLevel
		if err != nil {
			break
		}
	}
	return undecided, cmp.Or(err, writer.Close())
}

// writeResults covers every shard so far. Whichever finishes last leaves the whole.
func (k kernelBenchRun) writeResults(ctx context.Context, level kernelbench.Level) (summary string, err error) {
	dir, err := os.Open(k.stores())
	if err != nil {
		return "", err
	}
	defer dir.Close()
	if err := flock.Wait(ctx, dir, flock.Exclusive); err != nil {
		return "", err
	}
	results, err := level.Gather(k.stores(), k.settings)
	if err != nil {
		return "", err
	}
	text, err := results.JSON()
	if err != nil {
		return "", err
	}
	return results.Summary(), owner.WriteFile(filepath.Join(k.dir, k.resultsFile(level)), text)
}
