package sandbox

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/kbench-dev/kbench/internal/policy"
)

func TestFinishedSpecUnderEachPolicy(t *testing.T) {
	users := map[uint32]bool{}
	for _, name := range policy.Names() {
		p, err := policy.Load(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, role := range []policy.Role{policy.Build, policy.Candidate, policy.Reference, policy.Verifier} {
			task := TaskSpec{Role: role, Runtime: p.Runtime, Limits: p.Limits.Run, CPUs: []int{3, 5}, Workspace: &Workspace{"/w"}}
			s, err := oci.GenerateSpec(detach(t.Context()), nil, &containers.Container{ID: "id"}, task.Options()...)
			if err != nil {
				t.Fatal(err)
			}
			users[s.Process.User.UID] = true
			allows := func(call string) bool {
				return slices.ContainsFunc(s.Linux.Seccomp.Syscalls, func(r specs.LinuxSyscall) bool {
					return r.Action == specs.ActAllow && slices.Contains(r.Names, call)
				})
			}
			isolates := func(kind specs.LinuxNamespaceType) bool {
				return slices.Contains(s.Linux.Namespaces, specs.LinuxNamespace{Type: kind})
			}
			var writable []string
			for _, m := range s.Mounts {
				if !slices.Contains(m.Options, "ro") {
					writable = append(writable, m.Destination)
				}
			}
			caps, r := s.Process.Capabilities, s.Linux.Resources
			for what, ok := range map[string]bool{
				"user":         s.Process.User.UID != 0 && s.Process.User.GID != 0 && s.Process.NoNewPrivileges,
				"capabilities": len(slices.Concat(caps.Bounding, caps.Effective, caps.Permitted, caps.Inheritable, caps.Ambient)) == 0,
				"files":        s.Root.Readonly && strings.Join(writable, " ") == "/proc /dev /dev/pts /tmp /dev/shm" && slices.Contains(s.Linux.MaskedPaths, "/proc/kcore"),
				"namespaces":   isolates(specs.NetworkNamespace) && isolates(specs.PIDNamespace) && isolates(specs.IPCNamespace),
				"seccomp": s.Linux.Seccomp.DefaultAction == specs.ActErrno && allows("read") &&
					!slices.ContainsFunc([]string{"io_submit", "io_uring_setup", "userfaultfd", "mount", "ptrace", "bpf", "keyctl"}, allows),
				"limits": r.CPU.Cpus == "3,5" && *r.Memory.Limit >= int64(p.Limits.Run.Memory) && *r.Pids.Limit >= int64(p.Limits.Run.Pids),
			} {
				if !ok {
					t.Errorf("%s, %s: %s", name, role, what)
				}
			}
		}
	}
	if len(users) != 4 {
		t.Errorf("the roles share users: %v", users)
	}
}

func FuzzLog(f *testing.F) {
	f.Add([]byte("abc"), uint16(1))
	f.Add([]byte("0123456789"), uint16(5000))
	f.Fuzz(func(t *testing.T, chunk []byte, repeats uint16) {
		exceeded := false
		log := &taskLog{limit: 20000, exceeded: func() { exceeded = true }}
		var all, copied bytes.Buffer
		for i := 0; i < int(repeats) && all.Len() < 1<<18; i++ {
			all.Write(chunk)
			_, _ = logStream{log: log, copy: &copied}.Write(chunk)
		}
		whole, kept, end := all.String(), log.String(), min(all.Len(), logEnd)
		if len(kept) > 2*logEnd+40 || !strings.HasPrefix(kept, whole[:end]) || !strings.HasSuffix(kept, whole[len(whole)-end:]) ||
			exceeded != (len(whole) > 20000) || copied.String() != whole[:min(len(whole), 20000)] {
			t.Fatalf("%d bytes in, %d kept, %d copied", len(whole), len(kept), copied.Len())
		}
	})
}
