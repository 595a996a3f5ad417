package main

import (
	"bytes"
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/viper"

	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/daemon"
	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/gpu"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/run"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// configKeys are the flags that a config file may set.
var configKeys = []string{"address", "state-dir", "runtime", "policy", "toolchain", "cache", "cache-size", "jobs", "gpus", "gpu-allow", "format", "require", "quiet", "server"}

func addDaemonFlags(cmd *cobra.Command) {
	cmd.Flags().String("address", "", "containerd's `socket`, or \""+daemon.Builtin+"\" (default: the system's if it answers, else built in)")
	cmd.Flags().String("state-dir", "", "keep sockets and images in `dir` (default: /run/kbench and /var/lib/kbench)")
}

func addSandboxFlags(cmd *cobra.Command) {
	addDaemonFlags(cmd)
	cmd.Flags().String("runtime", "", "runc or runsc (default: the policy's)")
	cmd.Flags().String("policy", "", "a built-in policy or a file (default: the spec's, else \"default\")")
	cmd.Flags().StringArray("toolchain", nil, "a host `dir` to mount read-only, with its bin/ on PATH; may be repeated")
	cmd.Flags().BoolP("quiet", "q", false, "print no progress")
	choices(cmd, "runtime", policy.Runc, policy.Runsc)
}

func addGPUFlag(cmd *cobra.Command) {
	cmd.Flags().String("gpus", "", "NVML indices or UUIDs, with commas (default: CUDA_VISIBLE_DEVICES, else all)")
	cmd.Flags().String("gpu-allow", "", "time on a GPU that is not idle, despite a `list` of: "+strings.Join(gpu.AllowanceWords, ", "))
}

func addBuildFlags(cmd *cobra.Command) {
	addSandboxFlags(cmd)
	cmd.Flags().String("cache", cache.DefaultDir, "keep builds in `dir`")
	cmd.Flags().String("cache-size", "2GiB", "evict the least recently used builds beyond this `size`")
	addGPUFlag(cmd)
	cmd.Flags().IntP("jobs", "j", 0, "builds at once (default: one per CPU)")
}

// settings looks a flag up in order of precedence: the command line, KBENCH_*, the
// config file, the default.
type settings struct {
	*viper.Viper
	cmd    *cobra.Command
	server server // set by withServer
}

func loadSettings(cmd *cobra.Command) (settings, error) {
	s := settings{Viper: viper.New(), cmd: cmd}
	s.SetEnvPrefix("KBENCH")
	s.SetEnvKeyReplacer(strings.NewReplacer("-", "_"))
	s.AutomaticEnv()
	if err := s.BindPFlags(cmd.Flags()); err != nil {
		return s, err
	}
	if err := s.BindEnv("address", "KBENCH_ADDRESS", "CONTAINERD_ADDRESS"); err != nil {
		return s, err
	}
	path := cmp.Or(s.GetString("config"), findConfig())
	if path == "" {
		return s, nil
	}
	text, err := yamlfile.Read(path)
	if err != nil || !slices.ContainsFunc(bytes.Split(text, []byte("\n")), holdsSetting) {
		return s, err
	}
	root, err := yamlfile.Parse(path, text)
	if err != nil {
		return s, err
	}
	values, m := map[string]any{}, root.Fields(configKeys...)
	for _, key := range m.Keys {
		if key == "toolchain" && m.Get(key).IsList() {
			values[key] = m.Get(key).Strings()
		} else {
			values[key] = m.Get(key).Text("")
		}
	}
	if err := root.Err(); err != nil {
		return s, err
	}
	return s, s.MergeConfigMap(values)
}

func holdsSetting(line []byte) bool {
	line = bytes.TrimSpace(line)
	return len(line) > 0 && line[0] != '#'
}

// findConfig never looks in the working directory, where a pull request could put a file.
func findConfig() string {
	home, _ := os.UserConfigDir() // "" without a home
	for _, dir := range []string{home, "/etc"} {
		path := filepath.Join(dir, "kbench", "config.yaml")
		if _, err := os.Stat(path); err == nil && filepath.IsAbs(path) {
			return path
		}
	}
	return ""
}

// explicit returns a value from the command line or the environment, which outrank the spec.
func (s settings) explicit(key string) string {
	if s.cmd.Flags().Changed(key) {
		return s.GetString(key)
	}
	return os.Getenv("KBENCH_" + strings.ToUpper(key))
}

// paths reads a repeated flag. In a variable, paths are separated by colons.
func (s settings) paths(key string) []string {
	if list, isText := s.Get(key).(string); isText {
		return filepath.SplitList(list)
	}
	return s.GetStringSlice(key)
}

func (s settings) oneOf(key string, values []string) (string, error) {
	if value := s.GetString(key); !slices.Contains(values, value) {
		return "", fault.Usage("use one of "+strings.Join(values, ", "), "unknown value %q for --%s", value, key)
	}
	return s.GetString(key), nil
}

// gpus returns nil for all of them, and an empty list for none.
func (s settings) gpus() []string {
	list, visible := s.GetString("gpus"), false
	if value, set := os.LookupEnv("CUDA_VISIBLE_DEVICES"); set && s.explicit("gpus") == "" {
		list, visible = value, true
	}
	if list == "" && !visible || list == "all" {
		return nil
	}
	return append([]string{}, strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' })...)
}

func (s settings) sandbox() sandbox.Config {
	return sandbox.Config{Address: s.GetString("address"), StateDir: s.GetString("state-dir")}
}

func (s settings) options() (run.Options, error) {
	o := run.Options{
		Sandbox:    s.sandbox(),
		Chosen:     environment.Isolation{Policy: s.explicit("policy"), Runtime: s.explicit("runtime")},
		Configured: environment.Isolation{Policy: s.GetString("policy"), Runtime: s.GetString("runtime")},
		Toolchains: s.paths("toolchain"),
		CacheDir:   cmp.Or(s.GetString("cache"), cache.DefaultDir),
		GPUs:       s.gpus(),
		Version:    version(),
		Progress:   newProgress(s.GetBool("quiet")),
	}
	size, err := policy.ParseSize(cmp.Or(s.GetString("cache-size"), "2GiB"))
	if err != nil {
		return o, fault.Usage("write a size such as 500MiB or 2GiB", "--cache-size: %w", err)
	}
	o.CacheSize = int64(size)
	if o.GPUAllowance, err = gpu.ParseAllowance(s.GetString("gpu-allow")); err != nil {
		return o, err
	}
	o.Jobs, err = strconv.Atoi(cmp.Or(s.GetString("jobs"), "0"))
	if err != nil || o.Jobs < 0 || o.Jobs > 1024 {
		return o, fault.Usage("use 1 to 1024, or 0 for one per CPU", "--jobs %q is out of range", s.GetString("jobs"))
	}
	return o, nil
}

// withOptions adapts a command's body to cobra.
func withOptions(body func(s settings, o run.Options, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		s, err := loadSettings(cmd)
		if err != nil {
			return err
		}
		o, err := s.options()
		if err != nil {
			return err
		}
		return body(s, o, args)
	}
}
