//go:build cgo

package gpu

import (
	"math"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
)

func process(pid uint32, bytes uint64) []nvml.ProcessInfo {
	return []nvml.ProcessInfo{{Pid: pid, UsedGpuMemory: bytes}}
}

func TestIdle(t *testing.T) {
	const gib = 1 << 30
	for name, c := range map[string]struct {
		card
		allow, trouble, excused string
	}{
		"a desktop":                     {card: card{graphics: process(9, gib), used: gib + 1<<20, load: 3}},
		"a desktop that also computes":  {card: card{graphics: process(9, gib), compute: process(9, gib), used: gib}},
		"a desktop of unknown size":     {card: card{graphics: process(9, math.MaxUint64), used: gib}},
		"pages that Linux keeps":        {card: card{isNUMANode: true, used: gib}},
		"a program beside a desktop":    {card: card{graphics: process(9, 0), compute: append(process(9, 0), process(7, 0)...)}, trouble: "in use by process 7"},
		"a program on a NUMA node":      {card: card{isNUMANode: true, compute: process(7, 0)}, trouble: "in use by process 7"},
		"a game":                        {card: card{graphics: process(9, 0), compute: process(9, 0), load: 80}, trouble: "is 80% busy"},
		"a hidden program":              {card: card{used: gib}, allow: "processes,load", trouble: "cannot be seen"},
		"an allowed program":            {card: card{compute: process(7, gib), used: gib}, allow: "processes", excused: "process 7"},
		"an allowed program at work":    {card: card{compute: process(7, 0), load: 80}, allow: "processes,memory", trouble: "is 80% busy"},
		"allowed memory":                {card: card{used: gib}, allow: "memory", excused: "1GiB of memory"},
		"allowed load":                  {card: card{load: 30}, allow: "load", excused: "is 30% busy"},
		"an allowance that is not used": {allow: "processes, memory, load"},
	} {
		d := c.device(t)
		var err error
		if d.Allowed, err = ParseAllowance(c.allow); err != nil {
			t.Fatal(err)
		}
		trouble := d.AwaitIdle(t.Context(), 0)
		if (trouble == nil) != (c.trouble == "") || trouble != nil && !strings.Contains(trouble.Message, c.trouble) {
			t.Errorf("%s: want %q, got %v", name, c.trouble, trouble)
		}
		if trouble != nil {
			continue
		}
		seen := d.Watch(func(int) bool { return false })()
		if seen.Trouble != nil || d.Occupied() || (seen.Excused == "") != (c.excused == "") || !strings.Contains(seen.Excused, c.excused) {
			t.Errorf("%s: want the excuse %q, got %+v; occupied: %t", name, c.excused, seen, d.Occupied())
		}
	}
}

func TestNoAllowanceCoversAProgramThatArrivesLater(t *testing.T) {
	c := &card{compute: process(7, 0)}
	d := c.device(t)
	d.Allowed = Allowance{Processes: true, Memory: true, Load: true}
	if trouble := d.AwaitIdle(t.Context(), 0); trouble != nil {
		t.Fatal(trouble)
	}
	c.compute = append(c.compute, process(8, 0)...)
	if trouble := d.Watch(func(int) bool { return false })().Trouble; trouble == nil || !strings.Contains(trouble.Message, "process 8") || !d.Occupied() {
		t.Error(trouble, d.Occupied())
	}
}

func TestAnUnknownAllowanceIsRefused(t *testing.T) {
	if _, err := ParseAllowance("load,all"); err == nil || !strings.Contains(err.Error(), `"all"`) {
		t.Error(err)
	}
}
