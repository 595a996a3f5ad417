package main

import (
	"cmp"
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
			"  sudo kbench kernelbench runs/mine --root . --toolchain .venv --device cpu --shrink 1MiB",
		Args: cobra.ExactArgs(1),
		RunE: withOptions(runKernelBench),
	}
	addBuildFlags(cmd)
	addFormatFlag(cmd, report.PlainFormats)
	f := cmd.Flags()
	f.String("root", "", "the KernelBench checkout's `dir`")
	f.Int("level", 0, "the level to evaluate, if the directory has several")
	f.String("device", "gpu", "gpu or cpu")
	f.String("precision", "float32", "float32, float16, bfloat16 or float64")
	f.String("baseline", "eager", "what is timed: eager or compile")
	f.String("oracle", "", "what is believed: float32 or float64")
	f.String("image", "host", "as in a spec")
	f.String("shrink", "", "reduce each problem's sizes until a call and its weights take about this `size`")
	f.String("shard", "", "evaluate only part `I/N` of the problems")
	f.Bool("resume", false, "skip the samples that already have a keep or reject")
	_ = cmd.MarkFlagRequired("root")
	cmd.Args = cobra.MatchAll(cmd.Args, func(cmd *cobra.Command, _ []string) error { return cmd.ValidateRequiredFlags() })
	return cmd
}

func kernelBenchSettings(s settings) (kernelbench.Settings, error) {
	settings := kernelbench.Settings{Keys: map[string]any{}}
	for _, key := range []string{"device", "precision", "baseline", "oracle", "image"} {
		if value := s.GetString(key); value != "" {
			settings.Keys[key] = value
		}
	}
	if _, err := os.Stat(s.GetString("image")); err == nil && s.GetString("image") != "host" {
		settings.Keys["image"], _ = filepath.Abs(s.GetString("image"))
	}
	size, err := policy.ParseSize(cmp.Or(s.GetString("shrink"), "0"))
	if err != nil {
		return settings, fault.Usage("write a size such as 1MiB or 2GiB", "--shrink: %w", err)
	}
	settings.ShrinkTo = int64(size)
	return settings, nil
}

func runKernelBench(s settings, o run.Options, args []string) error {
	runDir := args[0]
	format, formatErr := s.oneOf("format", report.PlainFormats)
	shard, shardErr := candidate.ParseShard(s.GetString("shard"))
	settings, settingsErr := kernelBenchSettings(s)
	problems, err := kernelbench.Find(runDir, s.GetString("root"), s.GetInt("level"))
	if err := cmp.Or(formatErr, shardErr, settingsErr, err); err != nil {
		return err
	}
	if _, err := problems[0].Spec(settings); err != nil {
		return err
	}
	stores := filepath.Join(runDir, "kbench")
	_, unseen := os.Stat(stores)
	if _, err := os.Lstat(filepath.Join(runDir, kernelbench.ResultsFile)); err == nil && unseen != nil {
		return fault.Usage("move it away first", "%q already has an %s that kbench did not write", runDir, kernelbench.ResultsFile)
	}
	level, _, _ := strings.Cut(problems[0].Name, "/")
	o.OutDir = filepath.Join(stores, level+"-"+strings.Replace(shard.String(), "/", "-of-", 1))
	stored, err := store.Open(o.OutDir, s.GetBool("resume"))
	if err != nil {
		return err
	}
	problems = slices.DeleteFunc(problems, func(p kernelbench.Problem) bool { return !shard.Holds(p.Name) })
	var names []string
	for _, p := range problems {
		names = append(names, p.Samples...)
	}
	writer := report.NewWriter(format, stdout{}, report.Style{Color: useColor(), Names: names})
	var undecided error
	err = withService(o, func(service *run.Service) error {
		return service.EvaluateSuite(s.cmd.Context(), kernelbench.Suite(problems, settings), run.Output{Store: stored, Emit: func(r report.Record) error {
			if r.Verdict == report.Error && r.Reason != report.SpecRefused && r.Reason != report.ReferenceFailed {
				undecided = statusCannot
			}
			return o.Progress.Aside(func() error { return writer.Add(r) })
		}})
	})
	writeErr, storeErr := writer.Close(), stored.Close()
	if err := cmp.Or(err, writeErr, storeErr); err != nil {
		return err
	}
	summary, err := writeEvalResults(s, runDir, level)
	if format == "text" && err == nil {
		err = printf("\n%s", summary)
	} else if err == nil {
		o.Progress.Note("%s", strings.TrimSpace(summary))
	}
	return cmp.Or(err, undecided)
}

// writeEvalResults covers every shard so far. Whichever finishes last leaves the whole.
func writeEvalResults(s settings, runDir, level string) (summary string, err error) {
	dir, err := os.Open(filepath.Join(runDir, "kbench"))
	if err == nil {
		err = flock.Wait(s.cmd.Context(), dir, flock.Exclusive)
	}
	if err != nil {
		return "", err
	}
	defer dir.Close()
	shards, err := dir.Readdirnames(-1)
	results := kernelbench.Results{}
	for _, name := range slices.Sorted(slices.Values(shards)) {
		if strings.HasPrefix(name, level+"-") && err == nil {
			err = store.Each(filepath.Join(dir.Name(), name), results.Add)
		}
	}
	text, jsonErr := results.JSON()
	if err := cmp.Or(err, jsonErr); err != nil {
		return "", err
	}
	return results.Summary(), owner.WriteFile(filepath.Join(runDir, kernelbench.ResultsFile), text)
}
