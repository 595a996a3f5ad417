package lane

import (
	"sync"
	"time"
)

// favourable is a task that can be put before whatever else wants its CPUs.
type favourable interface{ Favour(on bool) }

// favour puts the tasks of one timing first, for as long at a time as the verifier asks. It is the host that
// ends that, since the verifier asks nothing while a candidate keeps it waiting.
type favour struct {
	tasks []favourable

	mu     sync.Mutex
	until  time.Time
	lapses *time.Timer
}

func (f *favour) grant(d time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lapses != nil {
		f.lapses.Stop()
	}
	f.set(true)
	f.until = time.Now().Add(d)
	f.lapses = time.AfterFunc(d, f.lapse)
}

// lapse does nothing if the grant was renewed just as its timer fired.
func (f *favour) lapse() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !time.Now().Before(f.until) {
		f.set(false)
	}
}

func (f *favour) end() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lapses != nil {
		f.lapses.Stop()
		f.set(false)
	}
}

func (f *favour) set(on bool) {
	for _, task := range f.tasks {
		task.Favour(on)
	}
}
