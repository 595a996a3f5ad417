package problem

// HostImage stands for the host where an image is named.
const HostImage = "host"

// Where a task finds its workspace.
const (
	WorkDir = "/tmp/workspace"
	OutDir  = "/tmp/output"
)

// DriverDir is where a task that has a GPU finds the driver's libraries, under their sonames.
const DriverDir = "/kbench-driver"

// The limits that a task can exceed, by their keys under `limits`.
const (
	LimitMemory  = "memory"
	LimitPids    = "pids"
	LimitDisk    = "disk"
	LimitLog     = "log"
	LimitTimeout = "timeout"
)

// OwnStatus ends the log of a runner whose program exited with a status above 128, which would otherwise
// stand for a signal. A task that fakes it merely renames its own failure.
const OwnStatus = "\n[kbench: no signal]\n"

// Outcome is what the host saw of a task.
type Outcome struct {
	Status     int    // the exit status, or 128 plus a signal
	Exceeded   string // a limit, or ""
	PeakMemory int64  // bytes; 0 if unknown
	Log        string // the head and tail of its output; untrusted
	// Err is set if the host, not the task, is why it ended. Status then means nothing.
	Err error
}
