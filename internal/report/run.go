package report

import "time"

// Run is run.json: the conditions under which a folder's records were made.
type Run struct {
	Schema      int               `json:"schema"`
	Started     time.Time         `json:"started"`
	Spec        string            `json:"spec"`
	SpecPath    string            `json:"spec_path"`
	SpecSHA256  string            `json:"spec_sha256"`
	Fingerprint Fingerprint       `json:"fingerprint,omitempty"`
	Versions    map[string]string `json:"versions"`
	Images      map[string]string `json:"images"`
	Policy      any               `json:"policy"`
	Hardware    Hardware          `json:"hardware"`
}

// Hardware describes the host.
type Hardware struct {
	CPU         string `json:"cpu"`
	Arch        string `json:"arch"`
	CPUs        int    `json:"cpus"`
	MemoryBytes int64  `json:"memory_bytes"`
	Cgroup      string `json:"cgroup"`
	WorkerCPUs  []int  `json:"worker_cpus"`
	VerifierCPU int    `json:"verifier_cpu"`
	GPUs        []GPU  `json:"gpus"`
}
