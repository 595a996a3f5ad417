package policy

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// Limits bounds one task. Sizes are in bytes. In an override, zero means unset.
type Limits struct {
	CPUs    int           `json:"cpus"`
	Memory  Size          `json:"memory"`
	Pids    int           `json:"pids"`
	Disk    Size          `json:"disk"`
	Log     Size          `json:"log"`
	Timeout time.Duration `json:"timeout_ns"`
	Stack   Size          `json:"stack,omitzero"` // of each process; only limits.run has one
}

// Stages holds the limits of the setup, of build tasks and of workers.
type Stages struct {
	Setup Limits `json:"setup"`
	Build Limits `json:"build"`
	Run   Limits `json:"run"`
}

// ParseStages reads the `limits` key of a policy or a spec.
func ParseStages(n yamlfile.Node) Stages {
	m := n.Fields("setup", "build", "run")
	for _, stage := range []string{"setup", "build"} {
		if stack := m.Get(stage).Map().Get("stack"); stack.Present() {
			stack.Failf("move it to limits.run; a command can raise its own with `ulimit -s`", "applies only to workers and `kbench exec`")
		}
	}
	return Stages{parseLimits(m.Get("setup")), parseLimits(m.Get("build")), parseLimits(m.Get("run"))}
}

func parseLimits(n yamlfile.Node) Limits {
	m := n.Fields("cpus", "memory", "pids", "disk", "log", "timeout", "stack")
	return Limits{
		CPUs:    m.Get("cpus").Int(0, 1, 4096),
		Memory:  ReadSize(m.Get("memory"), 8<<20),
		Pids:    m.Get("pids").Int(0, 1, 1<<20),
		Disk:    ReadSize(m.Get("disk"), 4<<10),
		Log:     ReadSize(m.Get("log"), 1),
		Timeout: parseTimeout(m.Get("timeout")),
		Stack:   ReadSize(m.Get("stack"), 256<<10),
	}
}

// With returns s with every limit that override sets replaced.
func (s Stages) With(override Stages) Stages {
	return Stages{s.Setup.with(override.Setup), s.Build.with(override.Build), s.Run.with(override.Run)}
}

func (l Limits) with(o Limits) Limits {
	return Limits{
		cmp.Or(o.CPUs, l.CPUs), cmp.Or(o.Memory, l.Memory), cmp.Or(o.Pids, l.Pids),
		cmp.Or(o.Disk, l.Disk), cmp.Or(o.Log, l.Log), cmp.Or(o.Timeout, l.Timeout), cmp.Or(o.Stack, l.Stack),
	}
}

// AtLeast returns the greater of each limit.
func (l Limits) AtLeast(o Limits) Limits {
	return Limits{
		max(o.CPUs, l.CPUs), max(o.Memory, l.Memory), max(o.Pids, l.Pids),
		max(o.Disk, l.Disk), max(o.Log, l.Log), max(o.Timeout, l.Timeout), max(o.Stack, l.Stack),
	}
}

// Size is a number of bytes.
type Size int64

const sizePrefixes = "KMGT"

var sizeSyntax = regexp.MustCompile(`^(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B?)$`)

// ParseSize reads a size such as 512MiB. As in Docker, every unit is a power of 1024.
func ParseSize(text string) (Size, error) {
	m := sizeSyntax.FindStringSubmatch(strings.ToUpper(text))
	if m == nil {
		return 0, fmt.Errorf("%q is not a size", text)
	}
	v, _ := strconv.ParseFloat(m[1], 64) // an overflow gives infinity, which is refused below
	if m[2] != "" {
		v *= float64(int64(1) << (10 * (1 + strings.Index(sizePrefixes, m[2]))))
	}
	if v > 1<<50 {
		return 0, fmt.Errorf("%q is more than 1024TiB", text)
	}
	return Size(v), nil
}

func (s Size) String() string {
	v, unit := float64(s), "B"
	for _, prefix := range sizePrefixes {
		if v >= 1024 {
			v, unit = v/1024, string(prefix)+"iB"
		}
	}
	return strings.TrimSuffix(strconv.FormatFloat(v, 'f', 1, 64), ".0") + unit
}

// ReadSize reads a size from a file. It is 0 if absent.
func ReadSize(n yamlfile.Node, least Size) Size {
	text := n.Text("")
	if !n.Present() {
		return 0
	}
	size, err := ParseSize(text)
	if err == nil && size < least {
		err = fmt.Errorf("%s is less than the minimum of %s", size, least)
	}
	if err != nil {
		n.Failf("write a size with its unit, such as 512MiB or 2GiB", "%v", err)
	}
	return size
}

func parseTimeout(n yamlfile.Node) time.Duration {
	text := n.Text("")
	if !n.Present() {
		return 0
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		d, err = time.ParseDuration(text + "s")
	}
	if err != nil || d <= 0 || d > 1000*time.Hour {
		n.Failf("write a time such as 500ms, 30s or 5m", "%q is not a positive time of at most 1000h", text)
	}
	return d
}
