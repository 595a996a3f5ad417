/* A stand-in for libnvidia-ml.so.1, with four GPUs. Files in $STANDIN_STATE named
 * WHAT.INDEX hold a number that sets a GPU's state. Like an old driver, it lacks
 * most of NVML's functions. A GPU's processes are those with a context on it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shared.h"

enum { NOT_SUPPORTED = 3, NO_PERMISSION = 4, TOO_SMALL = 7, NO_DRIVER = 9, TIMEOUT = 10, LOST = 15, WRONG_VERSION = 25, XID = 8 };

static const int indices[GPUS] = {0, 1, 2, 3};
typedef const int *device;

static long state(device gpu, const char *what, int consume) {
    char path[4096];
    long value = 0;
    snprintf(path, sizeof path, "%s/%s.%d", getenv("STANDIN_STATE"), what, *gpu);
    FILE *f = fopen(path, "r");
    if (!f) return 0;
    if (fscanf(f, "%ld", &value) == 1 && consume) unlink(path);
    fclose(f);
    return value;
}

static struct gpu *gpus;
static int library_file;

int nvmlInit_v2(void) {
    if (gpus) return 0;
    char path[4096];
    snprintf(path, sizeof path, "%s/../driver/libcuda.so.1", getenv("STANDIN_STATE"));
    library_file = open(path, O_RDONLY | O_CLOEXEC);
    snprintf(path, sizeof path, "%s/../dev/nvidiactl", getenv("STANDIN_STATE"));
    gpus = map_gpus(path);
    return gpus && library_file >= 0 ? 0 : NO_DRIVER;
}

int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int code) { return code == LOST ? "GPU is lost" : "stand-in error"; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { return snprintf(text, size, "580.65.06") < 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = GPUS, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, device *gpu) { return *gpu = indices + index, state(*gpu, "hidden", 0) ? NO_PERMISSION : 0; }
int nvmlDeviceGetUUID(device gpu, char *text, unsigned size) { return snprintf(text, size, "GPU-5741d1-%d", *gpu) < 0; }
int nvmlDeviceGetName(device gpu, char *text, unsigned size) { return snprintf(text, size, "Stand-in %d", *gpu) < 0; }
int nvmlDeviceGetMinorNumber(device gpu, unsigned *minor) { return *minor = (unsigned)minor_of(*gpu), 0; }
int nvmlDeviceGetCudaComputeCapability(device gpu, int *major, int *minor) { return (void)gpu, *major = 8, *minor = 9, 0; }
int nvmlDeviceGetMigMode(device gpu, unsigned *now, unsigned *pending) { return *now = *pending = (unsigned)state(gpu, "mig", 0), 0; }
int nvmlDeviceGetClockInfo(device gpu, int kind, unsigned *mhz) { return *mhz = kind == 1 ? 1500 : 9000, state(gpu, "lost", 0) ? LOST : 0; }
int nvmlDeviceGetTemperature(device gpu, int sensor, unsigned *degrees) { return (void)sensor, *degrees = 40u + (unsigned)*gpu, 0; }
int nvmlDeviceGetUtilizationRates(device gpu, void *rates) { return (void)gpu, (void)rates, NOT_SUPPORTED; }
int nvmlDeviceGetCurrentClocksThrottleReasons(device gpu, uint64_t *reasons) { return *reasons = (uint64_t)state(gpu, "throttle", 0), 0; }

struct memory {
    uint64_t total, available, used;
};

int nvmlDeviceGetMemoryInfo(device gpu, struct memory *memory) {
    memory->total = memory_total(&gpus[*gpu]);
    memory->used = memory_used(&gpus[*gpu], *gpu, library_file);
    memory->available = memory->used < memory->total ? memory->total - memory->used : 0;
    return 0;
}

struct memory_v2 {
    unsigned version;
    uint64_t total, reserved, available, used;
};

int nvmlDeviceGetMemoryInfo_v2(device gpu, struct memory_v2 *memory) {
    if (memory->version != (2 << 24 | sizeof *memory)) return WRONG_VERSION;
    struct memory m;
    nvmlDeviceGetMemoryInfo(gpu, &m);
    *memory = (struct memory_v2){memory->version, m.total, 0, m.available, m.used};
    return 0;
}

struct process {
    unsigned pid;
    uint64_t memory;
    unsigned instances[2];
};

int nvmlDeviceGetComputeRunningProcesses_v3(device gpu, unsigned *count, struct process *out) {
    struct process found[1 + SEATS] = {{.pid = (unsigned)state(gpu, "foreign", 0)}};
    unsigned n = found[0].pid != 0, room = *count;
    for (int seat = 0; seat < SEATS; seat++) {
        int pid = seat_holder(library_file, *gpu, seat);
        if (pid > 0) found[n++] = (struct process){.pid = (unsigned)pid, .memory = gpus[*gpu].seats[seat].memory};
    }
    if ((*count = n) > room) return TOO_SMALL;
    memcpy(out, found, n * sizeof *out);
    return 0;
}

/* The foreign process may be a desktop's, which is in both lists. */
int nvmlDeviceGetGraphicsRunningProcesses_v3(device gpu, unsigned *count, struct process *out) {
    unsigned room = *count;
    if ((*count = state(gpu, "draws", 0) != 0) > room) return TOO_SMALL;
    if (*count) *out = (struct process){.pid = (unsigned)state(gpu, "foreign", 0)};
    return 0;
}

int nvmlEventSetCreate(device **set) { return *set = calloc(1, sizeof **set), 0; }
int nvmlEventSetFree(device *set) { return free(set), 0; }
int nvmlDeviceGetSupportedEventTypes(device gpu, uint64_t *types) { return (void)gpu, *types = XID, 0; }
int nvmlDeviceRegisterEvents(device gpu, uint64_t types, device *set) { return *set = gpu, types == XID ? 0 : NOT_SUPPORTED; }

int nvmlEventSetWait_v2(device *set, uint64_t *event, unsigned milliseconds) {
    (void)milliseconds;
    event[0] = (uintptr_t)*set, event[1] = XID, event[2] = (uint64_t)state(*set, "xid", 1);
    return event[2] ? 0 : TIMEOUT;
}
