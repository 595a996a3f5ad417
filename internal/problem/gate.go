package problem

// A runner that is slow to start may start early, and wait at a gate before it is given any code
// under test. It makes the first of these folders, and goes on once the second exists.
const (
	GateReached = OutDir + "/reached"
	GateOpen    = OutDir + "/open"
	// GateVariable tells a runner to wait there.
	GateVariable = "KBENCH_GATE=" + GateReached + ":" + GateOpen
)
