/* A stand-in for libnvidia-ml.so.1, with four GPUs. Files in $STANDIN_STATE named
 * WHAT.INDEX hold a number that sets a GPU's state. Like an old driver, it lacks
 * most of NVML's functions. A GPU's processes are the workers that were given it. */
#define _GNU_SOURCE
#include <glob.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { GPUS = 4, NOT_SUPPORTED = 3, TOO_SMALL = 7, TIMEOUT = 10, LOST = 15, XID = 8 };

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

int nvmlInit_v2(void) { return 0; }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int code) { return code == LOST ? "GPU is lost" : "stand-in error"; }
int nvmlSystemGetDriverVersion(char *text, unsigned size) { return snprintf(text, size, "580.65.06") < 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { return *count = GPUS, 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, device *gpu) { return *gpu = indices + index, 0; }
int nvmlDeviceGetUUID(device gpu, char *text, unsigned size) { return snprintf(text, size, "GPU-5741d1-%d", *gpu) < 0; }
int nvmlDeviceGetName(device gpu, char *text, unsigned size) { return snprintf(text, size, "Stand-in %d", *gpu) < 0; }
int nvmlDeviceGetMinorNumber(device gpu, unsigned *minor) { return *minor = (unsigned)(GPUS - 1 - *gpu), 0; }
int nvmlDeviceGetCudaComputeCapability(device gpu, int *major, int *minor) { return (void)gpu, *major = 8, *minor = 9, 0; }
int nvmlDeviceGetMigMode(device gpu, unsigned *now, unsigned *pending) { return *now = *pending = (unsigned)state(gpu, "mig", 0), 0; }
int nvmlDeviceGetClockInfo(device gpu, int kind, unsigned *mhz) { return *mhz = kind == 1 ? 1500 : 9000, state(gpu, "lost", 0) ? LOST : 0; }
int nvmlDeviceGetTemperature(device gpu, int sensor, unsigned *degrees) { return (void)sensor, *degrees = 40u + (unsigned)*gpu, 0; }
int nvmlDeviceGetUtilizationRates(device gpu, void *rates) { return (void)gpu, (void)rates, NOT_SUPPORTED; }
int nvmlDeviceGetCurrentClocksThrottleReasons(device gpu, uint64_t *reasons) { return *reasons = (uint64_t)state(gpu, "throttle", 0), 0; }

static int holds(const char *path, const char *text, size_t size) {
    char content[8192];
    FILE *f = fopen(path, "r");
    size_t length = f ? fread(content, 1, sizeof content, f) : 0;
    if (f) fclose(f);
    return memmem(content, length, text, size) != NULL;
}

struct process {
    unsigned pid;
    uint64_t memory;
    unsigned instances[2];
};

int nvmlDeviceGetComputeRunningProcesses_v3(device gpu, unsigned *count, struct process *out) {
    struct process found[64] = {{.pid = (unsigned)state(gpu, "foreign", 0)}};
    unsigned n = found[0].pid != 0, room = *count, pid;
    char path[64], variable[64];
    snprintf(variable, sizeof variable, "CUDA_VISIBLE_DEVICES=GPU-5741d1-%d", *gpu);
    glob_t all;
    if (glob("/proc/[0-9]*/cmdline", 0, NULL, &all) != 0) return NOT_SUPPORTED;
    for (size_t i = 0; i < all.gl_pathc && n < 64; i++) {
        if (sscanf(all.gl_pathv[i], "/proc/%u", &pid) != 1 || !holds(all.gl_pathv[i], "/kbench/arena", 14)) continue;
        snprintf(path, sizeof path, "/proc/%u/environ", pid);
        if (holds(path, variable, strlen(variable))) found[n++].pid = pid;
    }
    globfree(&all);
    if ((*count = n) > room) return TOO_SMALL;
    memcpy(out, found, n * sizeof *out);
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
