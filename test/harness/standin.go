package harness

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	standInGPUs     = 4
	standInGPUBytes = 4096 // of shared state: see shared.h
	standInVersion  = "580.65.06"
)

// StandIn is a driver and a CUDA runtime that need no GPU.
type StandIn struct{ dir, cuda string }

// NewStandIn builds them in dir from sources, unless it has already, and resets every GPU. It needs root.
func NewStandIn(dir, sources, cuda string) (StandIn, error) {
	s := StandIn{dir, cuda}
	if _, err := os.Stat(dir + "/dev"); err != nil {
		if err := s.build(sources); err != nil {
			return s, err
		}
	}
	if err := os.RemoveAll(dir + "/state"); err != nil {
		return s, err
	}
	if err := os.Mkdir(dir+"/state", 0o755); err != nil {
		return s, err
	}
	if err := s.makeNodes(); err != nil {
		return s, err
	}
	for gpu := range standInGPUs {
		if err := s.Configure(gpu, GPUSettings{}); err != nil {
			return s, err
		}
	}
	return s, nil
}

// NewStandInDriver builds only the driver, for processes outside containers. It needs neither
// root nor CUDA. A process that loads dir/driver/libcuda.so.1 with STANDIN_DEV=dir/dev has GPU 0.
func NewStandInDriver(dir, sources string) (StandIn, error) {
	s := StandIn{dir: dir}
	if err := s.buildDriver(sources); err != nil {
		return s, err
	}
	return s, WriteFiles(dir, map[string]string{
		"dev/nvidia3":   "", // the minor numbers run backwards
		"dev/nvidiactl": string(make([]byte, standInGPUs*standInGPUBytes)),
	})
}

func (s StandIn) build(sources string) error {
	runtimes, _ := filepath.Glob(s.cuda + "/lib/libcudart.so.[0-9][0-9]")
	if len(runtimes) != 1 {
		return fmt.Errorf("%s has no CUDA runtime to stand in for", s.cuda)
	}
	if err := s.buildDriver(sources); err != nil {
		return err
	}
	cudart := filepath.Base(runtimes[0])
	return compileLibrary(sources, s.dir+"/runtime/"+cudart, cudart, cudart+" { global: *; };", sources+"/cudart.c", s.dir+"/driver/libcuda.so.1")
}

func (s StandIn) buildDriver(sources string) error {
	files, _ := filepath.Glob(sources + "/*.c")
	files = slices.DeleteFunc(files, func(path string) bool { return filepath.Base(path) == "cudart.c" || filepath.Base(path) == "nvml.c" })
	for name, inputs := range map[string][]string{"libcuda.so.": files, "libnvidia-ml.so.": {sources + "/nvml.c"}} {
		path := s.dir + "/driver/" + name
		if err := compileLibrary(sources, path+standInVersion, name+"1", "{ global: cu[A-Z]*; nvml*; local: *; };", inputs...); err != nil {
			return err
		}
		if err := os.Symlink(name+standInVersion, path+"1"); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	return nil
}

// compileLibrary is given the text of the linker's version script.
func compileLibrary(sources, path, soname, versions string, inputs ...string) error {
	if err := WriteFiles(filepath.Dir(path), map[string]string{"versions": versions}); err != nil {
		return err
	}
	product := sources + "/../../internal/cuda"
	arguments := []string{
		"-O2", "-Wall", "-Wextra", "-Werror", "-D_GNU_SOURCE", "-shared", "-fPIC", "-pthread",
		"-ffp-contract=off", "-fno-strict-aliasing", // the kernels must round as Go does, and view memory as several types
		"-fno-math-errno", // or a square root would need libm
		"-I", sources, "-I", product, "-I", product + "/kernels",
		"-Wl,-soname," + soname + ",--version-script=" + filepath.Dir(path) + "/versions", "-o", path,
	}
	if out, err := exec.Command("gcc", append(arguments, inputs...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("building %s: %w\n%s", soname, err, out)
	}
	return nil
}

// makeNodes makes nvidiactl the shared state, and the other nodes copies of /dev/null.
func (s StandIn) makeNodes() error {
	shared, err := sharedDevice(s.dir)
	if err != nil {
		return err
	}
	if err := os.RemoveAll(s.dir + "/dev"); err != nil {
		return err
	}
	if err := os.Mkdir(s.dir+"/dev", 0o755); err != nil {
		return err
	}
	for _, node := range strings.Fields("nvidia0 nvidia1 nvidia2 nvidia3 nvidiactl nvidia-uvm") {
		path := s.dir + "/dev/" + node
		kind, number := uint32(unix.S_IFCHR), unix.Mkdev(1, 3)
		if node == "nvidiactl" {
			kind, number = unix.S_IFBLK, shared
		}
		if err := unix.Mknod(path, kind, int(number)); err != nil {
			return fmt.Errorf("making %s: %w", path, err)
		}
		if err := os.Chmod(path, 0o666); err != nil {
			return err
		}
	}
	return nil
}

// sharedDevices holds a device number for each stand-in's directory.
var sharedDevices = struct {
	sync.Mutex
	numbers map[string]uint64
}{numbers: map[string]uint64{}}

// sharedDevice returns the number of a loop device. Each task gets a node of its own for it, and
// all that map such a node share the same memory. The device goes when this process has ended.
func sharedDevice(dir string) (uint64, error) {
	sharedDevices.Lock()
	defer sharedDevices.Unlock()
	if number, ok := sharedDevices.numbers[dir]; ok {
		return number, nil
	}
	backing, err := unix.MemfdCreate("standin", unix.MFD_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer unix.Close(backing) //nolint:errcheck // it holds no data yet
	if err := unix.Ftruncate(backing, standInGPUs*standInGPUBytes); err != nil {
		return 0, err
	}
	number, err := attachLoop(backing)
	for errors.Is(err, unix.EBUSY) { // another process took the free device first
		number, err = attachLoop(backing)
	}
	if err != nil {
		return 0, fmt.Errorf("the stand-in driver needs a loop device: %w", err)
	}
	sharedDevices.numbers[dir] = number
	return number, nil
}

// attachLoop leaves the device open, as it is detached when the last user closes it.
func attachLoop(backing int) (uint64, error) {
	control, err := os.Open("/dev/loop-control")
	if err != nil {
		return 0, err
	}
	defer control.Close()
	index, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
	if err != nil {
		return 0, err
	}
	loop, err := unix.Open(fmt.Sprint("/dev/loop", index), unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	config := unix.LoopConfig{Fd: uint32(backing), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	if err := unix.IoctlLoopConfigure(loop, &config); err != nil {
		return 0, errors.Join(err, unix.Close(loop))
	}
	var status unix.Stat_t
	err = unix.Fstat(loop, &status)
	return status.Rdev, err
}

// Callers says in which processes a driver call fails.
type Callers uint64

// The callers. Any Go program counts as the verifier, and any other as a worker.
const (
	InVerifier Callers = 1 << iota
	InWorkers
)

// GPUSettings is how a stand-in GPU behaves. The zero value is a sound GPU.
type GPUSettings struct {
	Memory      int           // in bytes; 0 for 512 MiB
	SwitchDelay time.Duration // at each change of the compute engine's owner

	IdleGap          time.Duration // a heartbeat sees a jump this long at its start, and after each millisecond
	TimerPercent     int           // the rate of the GPU's timer; 0 for 100
	CorruptGenerator bool          // drawn inputs are not those of their key
	NoSharing        bool          // memory cannot be exported, and device attribute 103 says so

	Fail      string  // a driver call that returns CUDA_ERROR_UNKNOWN, such as "cuMemMap"
	FailIn    Callers // 0 for all
	FailAfter int     // the calls of it that still succeed, in each process
}

// Configure replaces a GPU's settings. They take effect at once, in running processes too.
func (s StandIn) Configure(gpu int, settings GPUSettings) error {
	if settings.FailIn == 0 {
		settings.FailIn = InVerifier | InWorkers
	}
	number := map[bool]uint64{true: 1}
	// This is struct settings of shared.h.
	var record []byte
	for _, field := range []uint64{
		uint64(settings.Memory), uint64(settings.SwitchDelay), uint64(settings.IdleGap), uint64(settings.TimerPercent),
		number[settings.CorruptGenerator], number[settings.NoSharing],
		uint64(settings.FailIn), uint64(settings.FailAfter), uint64(time.Now().UnixNano()),
	} {
		record = binary.NativeEndian.AppendUint64(record, field)
	}
	var call [56]byte
	copy(call[:len(call)-1], settings.Fail)
	shared, err := os.OpenFile(s.dir+"/dev/nvidiactl", os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = shared.WriteAt(append(record, call[:]...), int64(gpu*standInGPUBytes))
	return errors.Join(err, shared.Close())
}

// Env makes kbench load the stand-in driver.
func (s StandIn) Env() []string {
	return []string{"LD_LIBRARY_PATH=" + s.dir + "/driver", "KBENCH_DRIVER_ROOT=" + s.dir, "STANDIN_STATE=" + s.dir + "/state"}
}

// Spec is ChainSpec for CUDA, with real nvcc and the stand-in runtime.
func (s StandIn) Spec() string {
	return strings.NewReplacer("language: c", "language: cuda", "reference.c", "reference.cu").Replace(ChainSpec) + s.Surroundings()
}

// Surroundings is the keys that give a spec real nvcc and the stand-in runtime.
func (s StandIn) Surroundings() string {
	return fmt.Sprintf("toolchains: [%s, %s/runtime]\nenv: {LD_LIBRARY_PATH: %[2]s/runtime}\n", s.cuda, s.dir)
}

// Set changes what NVML says of a GPU: see nvml.c.
func (s StandIn) Set(what string, gpu, value int) error {
	return WriteFiles(s.dir, map[string]string{fmt.Sprintf("state/%s.%d", what, gpu): fmt.Sprint(value)})
}

// OnGPU is Chain as a CUDA file. The stand-in's device memory can be used from the host.
func OnGPU(repeats int, before string) string {
	return strings.NewReplacer("#define _GNU_SOURCE\n", "", "void chain(", `extern "C" void chain(`).Replace(Chain(repeats, before))
}

// AsKernel is OnGPU as the stand-in's kind of kernel: a host function, queued on a side stream, that holds the compute engine.
func AsKernel(repeats int, before string) string {
	return "#define chain step\n" + OnGPU(repeats, before) + `#undef chain
struct Call { const uint64_t *x; uint64_t *y; };
extern "C" void chain(const uint64_t *x, uint64_t *y) {
    static cudaStream_t side;
    if (!side) cudaStreamCreate(&side);
    cudaLaunchHostFunc(side, [](void *data) { Call *c = (Call *)data; step(c->x, c->y); delete c; }, new Call{x, y});
}
`
}
