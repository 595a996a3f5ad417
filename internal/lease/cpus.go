package lease

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/fault"
)

// Core is the hardware threads of one physical core that this process may use.
type Core []int

// firstAffinity is read once, as the process may later pin itself.
var firstAffinity = sync.OnceValues(func() (allowed unix.CPUSet, err error) {
	err = unix.SchedGetaffinity(0, &allowed)
	return allowed, err
})

// Cores returns the usable cores, best for timing first: the fastest kind on a
// hybrid chip, then the highest numbers, which take the fewest interrupts.
func Cores() ([]Core, error) {
	allowed, err := firstAffinity()
	if err != nil {
		return nil, fmt.Errorf("list the usable CPUs: %w", err)
	}
	var cores []Core
	speed := map[int]int{}
	for cpu := 0; allowed.Count() > 0; cpu++ {
		if !allowed.IsSet(cpu) {
			continue
		}
		core := Core{cpu}
		allowed.Clear(cpu)
		for _, sibling := range cgroup.ParseCPUs(readCPU(cpu, "topology/thread_siblings_list")) {
			if allowed.IsSet(sibling) {
				core = append(core, sibling)
				allowed.Clear(sibling)
			}
		}
		speed[cpu], _ = strconv.Atoi(readCPU(cpu, "cpufreq/cpuinfo_max_freq")) // absent in virtual machines
		cores = append(cores, core)
	}
	slices.SortFunc(cores, func(a, b Core) int { return cmp.Or(speed[b[0]]-speed[a[0]], b[0]-a[0]) })
	return cores, nil
}

func readCPU(cpu int, name string) string {
	text, _ := os.ReadFile(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/%s", cpu, name))
	return strings.TrimSpace(string(text))
}

// Threads lists the CPUs of cores: each core's first thread, then the others.
func Threads(cores []Core) []int {
	var first, rest []int
	for _, core := range cores {
		first, rest = append(first, core[0]), append(rest, core[1:]...)
	}
	return append(first, rest...)
}

// Timed is the CPUs on which one candidate is timed.
type Timed struct {
	Workers  []int
	Verifier int
	Held     []int // those above and their idle siblings, leased together
	Warning  string
}

// Plan picks CPUs for workers that may use n of them, and returns the cores left over.
func Plan(cores []Core, n int) (Timed, []Core, error) {
	all := Threads(cores)
	switch {
	case len(all) < 2:
		return Timed{}, nil, fault.Host("give kbench at least two CPUs; `kbench build` and `kbench exec` work with one",
			"cannot time on one CPU: the verifier needs its own to hold the clock")
	case len(all) <= n:
		return Timed{}, nil, fault.Host(fmt.Sprintf("lower limits.run.cpus to %d", len(all)-1),
			"limits.run.cpus is %d and the verifier needs one more, but only %d CPUs are usable", n, len(all))
	case len(cores) > n:
		held := Threads(cores[:n+1])
		return Timed{Workers: held[:n], Verifier: held[n], Held: held}, cores[n+1:], nil
	}
	// Keep the verifier's core to itself for as long as the others have threads.
	last := len(cores) - 1
	order := slices.Concat(Threads(cores[:last]), cores[last])
	return Timed{Workers: order[:n], Verifier: order[len(order)-1], Held: all,
		Warning: "timed threads share physical cores, which adds noise; use a machine with more cores or lower limits.run.cpus"}, nil, nil
}
