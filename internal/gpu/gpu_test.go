//go:build cgo

package gpu

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/NVIDIA/go-nvml/pkg/nvml"
	"github.com/NVIDIA/go-nvml/pkg/nvml/mock"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/oci"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// card is a mocked GPU. A mock panics on a function that is not set, as a driver aborts on one that it lacks.
type card struct {
	compute, graphics []nvml.ProcessInfo
	used, reasons     uint64
	load, recovery    uint32
	isNUMANode        bool
	mode              nvml.ComputeMode
	events            []nvml.EventData
}

const present = `DeviceGetCount_v2 DeviceGetHandleByIndex_v2 SystemGetDriverVersion DeviceGetUUID DeviceGetName DeviceGetMinorNumber
	DeviceGetCudaComputeCapability DeviceGetComputeMode DeviceGetComputeRunningProcesses_v3 DeviceGetGraphicsRunningProcesses
	DeviceGetMemoryInfo_v2 DeviceGetUtilizationRates DeviceGetCurrentClocksEventReasons DeviceGetNumaNodeId DeviceGetFieldValues
	EventSetCreate EventSetFree EventSetWait_v2 DeviceGetSupportedEventTypes DeviceRegisterEvents`

func (c *card) library(symbols string) nvml.Interface {
	device := &mock.Device{
		GetUUIDFunc:                      func() (string, nvml.Return) { return "GPU-abc", 0 },
		GetNameFunc:                      func() (string, nvml.Return) { return "Mock", 0 },
		GetMinorNumberFunc:               func() (int, nvml.Return) { return 5, 0 },
		GetCudaComputeCapabilityFunc:     func() (int, int, nvml.Return) { return 10, 0, 0 },
		GetComputeModeFunc:               func() (nvml.ComputeMode, nvml.Return) { return c.mode, 0 },
		GetComputeRunningProcessesFunc:   func() ([]nvml.ProcessInfo, nvml.Return) { return c.compute, 0 },
		GetGraphicsRunningProcessesFunc:  func() ([]nvml.ProcessInfo, nvml.Return) { return c.graphics, 0 },
		GetMemoryInfo_v2Func:             func() (nvml.Memory_v2, nvml.Return) { return nvml.Memory_v2{Used: c.used}, 0 },
		GetUtilizationRatesFunc:          func() (nvml.Utilization, nvml.Return) { return nvml.Utilization{Gpu: c.load}, 0 },
		GetCurrentClocksEventReasonsFunc: func() (uint64, nvml.Return) { return c.reasons, 0 },
		GetSupportedEventTypesFunc:       func() (uint64, nvml.Return) { return nvml.EventTypeXidCriticalError, 0 },
		GetNumaNodeIdFunc: func() (int, nvml.Return) {
			return 1, map[bool]nvml.Return{false: nvml.ERROR_NOT_SUPPORTED}[c.isNUMANode]
		},
		GetFieldValuesFunc: func(values []nvml.FieldValue) nvml.Return {
			if values[0].FieldId == nvml.FI_DEV_GET_GPU_RECOVERY_ACTION {
				binary.NativeEndian.PutUint32(values[0].Value[:], c.recovery)
			}
			return 0
		},
		RegisterEventsFunc: func(uint64, nvml.EventSet) nvml.Return { return 0 },
	}
	events := &mock.EventSet{FreeFunc: func() nvml.Return { return 0 }, WaitFunc: func(uint32) (e nvml.EventData, _ nvml.Return) {
		if len(c.events) == 0 {
			return e, nvml.ERROR_TIMEOUT
		}
		e, c.events = c.events[0], c.events[1:]
		return e, 0
	}}
	return &mock.Interface{
		InitFunc:                   func() nvml.Return { return 0 },
		SystemGetDriverVersionFunc: func() (string, nvml.Return) { return "580.65.06", 0 },
		DeviceGetCountFunc:         func() (int, nvml.Return) { return 2, 0 },
		EventSetCreateFunc:         func() (nvml.EventSet, nvml.Return) { return events, 0 },
		DeviceGetHandleByIndexFunc: func(i int) (nvml.Device, nvml.Return) {
			return device, []nvml.Return{nvml.ERROR_NO_PERMISSION, nvml.SUCCESS}[i]
		},
		ExtensionsFunc: func() nvml.ExtendedInterface {
			return &mock.ExtendedInterface{LookupSymbolFunc: func(name string) error {
				return map[bool]error{false: errors.New("undefined")}[slices.Contains(strings.Fields(symbols), name[len("nvml"):])]
			}}
		},
	}
}

func (c *card) device(t *testing.T) *Device {
	devices, err := find(c.library(present))
	if err != nil || len(devices) != 1 || devices[0].Index != 1 || devices[0].Arch != "100" {
		t.Fatal(devices, err)
	}
	return devices[0]
}

func TestDriversAndModesThatCannotBeUsed(t *testing.T) {
	if _, err := find(new(card).library("DeviceGetCount")); err == nil || !strings.Contains(err.Error(), "too old") {
		t.Error(err)
	}
	if d := (&card{mode: nvml.COMPUTEMODE_EXCLUSIVE_PROCESS}).device(t); !strings.Contains(fault.Describe(d.Unusable), "MPS") {
		t.Error(d.Unusable)
	}
}

func TestWatch(t *testing.T) {
	xid := func(number uint64) []nvml.EventData {
		return []nvml.EventData{{EventType: nvml.EventTypeXidCriticalError, EventData: number}}
	}
	for c, want := range map[*card]Kind{
		{compute: []nvml.ProcessInfo{{Pid: 1}}, reasons: nvml.ClocksEventReasonSwPowerCap, events: xid(45)}: 0,
		{compute: []nvml.ProcessInfo{{Pid: 1}, {Pid: 2}}}:                                                   Disturbed,
		{reasons: nvml.ClocksEventReasonSwThermalSlowdown}:                                                  Disturbed,
		{events: xid(13), compute: []nvml.ProcessInfo{{Pid: 2}}}:                                            Application,
		{events: xid(8)}: Application,
		{events: xid(11), recovery: uint32(nvml.GPU_RECOVERY_ACTION_DRAIN_P2P)}:  Application,
		{events: xid(8), recovery: uint32(nvml.GPU_RECOVERY_ACTION_GPU_RESET)}:   Failed,
		{events: append(xid(79), xid(13)...)}:                                    Failed,
		{events: []nvml.EventData{{EventType: nvml.EventTypeDoubleBitEccError}}}: Failed,
	} {
		got := c.device(t).Watch(func(pid int) bool { return pid == 1 })().Trouble
		if (got == nil) != (want == 0) || got != nil && got.Kind != want {
			t.Errorf("%+v: want %d, got %v", c, want, got)
		}
	}
}

func TestSelect(t *testing.T) {
	all := []*Device{{Index: 0, UUID: "GPU-aa"}, {Index: 1, UUID: "GPU-ab"}}
	if got, err := Select(all, []string{"GPU-ab", "0", "1"}); err != nil || !slices.Equal(got, []*Device{all[1], all[0]}) {
		t.Error(got, err)
	}
	for _, bad := range [][]string{{}, {"2"}, {"GPU-a"}, {"MIG-aa"}, {"G"}, {"void"}} {
		if _, err := Select(all, bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

// hostWithSpec returns a driver's root whose CDI spec has old replaced by new.
func hostWithSpec(t *testing.T, old, new string) (root string) {
	root = t.TempDir()
	library := filepath.Join(root, "libcuda.so.580.65.06")
	if out, err := exec.Command("gcc", "-shared", "-x", "c", os.DevNull, "-Wl,-soname,libcuda.so.1", "-o", library).CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	node := func(name string) string { return fmt.Sprintf("{path: /dev/%s, hostPath: /dev/null}", name) }
	spec := fmt.Sprintf(`cdiVersion: 0.5.0
kind: nvidia.com/gpu
devices:
  - {name: GPU-abc, containerEdits: {deviceNodes: [%s, %s]}}
  - {name: "1", containerEdits: {deviceNodes: [%s]}}
containerEdits:
  deviceNodes: [%s, %s, %s]
  mounts: [{hostPath: %s, containerPath: /usr/lib/libcuda.so.580.65.06}, {hostPath: /tmp/nvidia-mps, containerPath: /tmp/nvidia-mps}]
  hooks: [{hookName: createContainer, path: /usr/bin/nvidia-cdi-hook}]
`, node("nvidia5"), node("dri/card1"), node("nvidia0"), node("nvidiactl"), node("nvidia-uvm"), node("nvidia-modeset"), library)
	if err := errors.Join(os.Link(library, root+"/libcuda.so.570.1"), os.MkdirAll(root+"/etc/cdi", 0o755),
		os.WriteFile(root+"/etc/cdi/nvidia.yaml", []byte(strings.Replace(spec, old, new, 1)), 0o644)); err != nil {
		t.Fatal(err)
	}
	return root
}

func TestASpecThatDoesNotFitIsPassedOver(t *testing.T) {
	for what, change := range map[string][2]string{
		"the index of another GPU": {"GPU-abc", "GPU-other"},
		"another minor number":     {"nvidia5", "nvidia4"},
		"a node that is not made":  {"nvidia-uvm, hostPath: /dev/null", "nvidia-uvm, hostPath: /dev/absent"},
		"another driver":           {"libcuda.so.580.65.06", "libcuda.so.570.1"},
	} {
		root := hostWithSpec(t, change[0], change[1])
		// This root has no nodes, which is the first thing that discovery finds.
		if _, err := new(card).device(t).Inject(t.Context(), root); err == nil || err.Error() != root+"/dev/nvidia5 is missing" {
			t.Errorf("%s: %v", what, err)
		}
	}
}

func TestSearchDriver(t *testing.T) {
	for given, want := range map[string]string{
		"A=b":                      "A=b P=/kbench-driver",
		"P=":                       "P=/kbench-driver",
		"P=/compat":                "P=/kbench-driver:/compat",
		"P=/compat:/kbench-driver": "P=/compat:/kbench-driver",
	} {
		if got := strings.Join(searchDriver([]string{given}, "P"), " "); got != want {
			t.Errorf("%s: want %s, got %s", given, want, got)
		}
	}
}

func TestWSLIsRefused(t *testing.T) {
	dev := t.TempDir()
	for _, step := range []struct {
		node    string
		refused bool
	}{{"null", false}, {"dxg", true}, {"nvidiactl", false}} {
		if err := os.WriteFile(filepath.Join(dev, step.node), nil, 0o644); err != nil {
			t.Fatal(err)
		}
		if err := refuseWSL(dev); (err != nil) != step.refused {
			t.Errorf("with %s: %v", step.node, err)
		}
	}
}

func TestAWorkerGetsOneDeviceFromTheHostsSpec(t *testing.T) {
	root := hostWithSpec(t, "", "")
	devices, err := new(card).device(t).Inject(t.Context(), root)
	if err != nil {
		t.Fatal(err)
	}
	for role, want := range map[policy.Role]string{policy.Candidate: "/dev/nvidia-uvm /dev/nvidia5 /dev/nvidiactl", policy.Build: "", policy.Verifier: ""} {
		task := sandbox.TaskSpec{Role: role, Root: sandbox.Root{Env: []string{"NVIDIA_VISIBLE_DEVICES=all", "LD_LIBRARY_PATH=/x"}}}
		if want != "" {
			task.Devices = devices
		}
		s, err := oci.GenerateSpec(namespaces.WithNamespace(t.Context(), "test"), nil, &containers.Container{ID: "id"}, task.Options()...)
		if err != nil {
			t.Fatal(err)
		}
		var paths []string
		for _, d := range s.Linux.Devices {
			paths = append(paths, d.Path)
		}
		if slices.Sort(paths); strings.Join(paths, " ") != want || s.Hooks != nil {
			t.Errorf("%s has the devices %v and the hooks %v", role, paths, s.Hooks)
		}
		if all := fmt.Sprint(s.Process.Env, s.Mounts); want != "" && (strings.Count(all, "NVIDIA_VISIBLE_DEVICES=") != 1 || strings.Contains(all, "mps") ||
			!strings.Contains(all, "NVIDIA_VISIBLE_DEVICES=void") || !strings.Contains(all, "=/kbench-driver:/x") || !strings.Contains(all, "/kbench-driver/libcuda.so.1")) {
			t.Error(all)
		}
	}
}

func TestCheckRunsc(t *testing.T) {
	runsc := filepath.Join(t.TempDir(), "runsc")
	for script, want := range map[string]string{"echo 535.1.01; echo 580.65.6": "<nil>", "echo 570.124.06": "570.124.06", "exit 128": "no GPU support"} {
		_ = os.WriteFile(runsc, []byte("#!/bin/sh\n"+script), 0o755)
		if err := new(card).device(t).CheckRunsc(t.Context(), runsc); !strings.Contains(fmt.Sprint(err, fault.Hint(err)), want) {
			t.Errorf("%s: %v", script, err)
		}
	}
}
