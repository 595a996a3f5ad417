/* Modules and launches. A module's PTX is never run: it only says which of the host's kernels there are. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"

/* What driver 580 accepts. */
enum { NEWEST_PTX = 90, NEWEST_TARGET = 89 };

struct CUmod_st {
    CUmodule next;
    char text[];
};

static _Atomic(CUmodule) modules;

static CUresult load(CUmodule *module, const char *text) {
    const char *version = strstr(text, ".version ");
    const char *target = strstr(text, ".target sm_");
    int major, minor, arch;
    REQUIRE(version && sscanf(version, ".version %d.%d", &major, &minor) == 2, CUDA_ERROR_INVALID_IMAGE);
    REQUIRE(10 * major + minor <= NEWEST_PTX, CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
    REQUIRE(target && sscanf(target, ".target sm_%d", &arch) == 1 && arch <= NEWEST_TARGET, CUDA_ERROR_INVALID_IMAGE);
    await_all_streams(); /* as the real driver may */
    CUmodule loaded = malloc(sizeof *loaded + strlen(text) + 1);
    REQUIRE(loaded, CUDA_ERROR_OUT_OF_MEMORY);
    strcpy(loaded->text, text);
    loaded->next = modules;
    while (!atomic_compare_exchange_weak(&modules, &loaded->next, loaded)) continue;
    *module = loaded;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    ENTER_CONTEXT();
    REQUIRE(module && image, CUDA_ERROR_INVALID_VALUE);
    return load(module, image);
}

CUresult cuModuleLoad(CUmodule *module, const char *path) {
    ENTER_CONTEXT();
    REQUIRE(module && path, CUDA_ERROR_INVALID_VALUE);
    FILE *file = fopen(path, "re");
    REQUIRE(file, CUDA_ERROR_FILE_NOT_FOUND);
    char *text = NULL;
    size_t room = 0;
    CUresult result = getdelim(&text, &room, '\0', file) < 0 ? CUDA_ERROR_INVALID_IMAGE : load(module, text);
    free(text);
    fclose(file);
    return result;
}

void unload_modules(void) {
    while (modules) {
        CUmodule module = modules;
        modules = module->next;
        free(module);
    }
}

/* Reports whether the PTX's list of parameters, which is at list, has the sizes of the host's. */
static bool has_same_parameters(const char *list, const struct CUfunc_st *kernel) {
    int count = 0;
    while (*list != ')' && *list != '\0') {
        list += strcspn(list + 1, "[,)") + 1;
        size_t size = *list == '[' ? strtoul(list + 1, NULL, 10) : 8;
        if (count == MAX_PARAMETERS || kernel->sizes[count++] != size) return false;
        list += strcspn(list, ",)");
    }
    return count == MAX_PARAMETERS || kernel->sizes[count] == 0;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER_CONTEXT();
    REQUIRE(function && name, CUDA_ERROR_INVALID_VALUE);
    CUmodule known = modules;
    while (known && known != module) known = known->next;
    REQUIRE(known, CUDA_ERROR_INVALID_HANDLE);
    char heading[128];
    snprintf(heading, sizeof heading, ".entry %s(", name);
    const char *entry = strstr(module->text, heading);
    const struct CUfunc_st *kernel = find_kernel(name);
    REQUIRE(entry && kernel && has_same_parameters(strchr(entry, '('), kernel), CUDA_ERROR_NOT_FOUND);
    *function = (CUfunction)kernel;
    return CUDA_SUCCESS;
}

struct launch {
    struct operation operation;
    const struct CUfunc_st *kernel;
    unsigned blocks, threads;
    _Alignas(8) char parameters[MAX_PARAMETER_BYTES];
};

static void run_launch(struct operation *operation) {
    const struct launch *launch = (const struct launch *)operation;
    run_kernel(launch->kernel, launch->blocks, launch->threads, launch->parameters);
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y,
                        unsigned block_z, unsigned shared, CUstream stream, void **parameters, void **extra) {
    ENTER_CONTEXT();
    REQUIRE(function, CUDA_ERROR_INVALID_HANDLE);
    REQUIRE(grid_x >= 1 && grid_x <= INT32_MAX && block_x >= 1 && block_x <= 1024 && shared <= 48 << 10, CUDA_ERROR_INVALID_VALUE);
    REQUIRE(parameters && !extra, CUDA_ERROR_INVALID_VALUE);
    /* None of kbench's kernels has more dimensions. */
    REQUIRE(grid_y == 1 && grid_z == 1 && block_y == 1 && block_z == 1, CUDA_ERROR_INVALID_VALUE);
    struct launch launch = {{.engine = COMPUTE, .run = run_launch}, function, grid_x, block_x, {0}};
    char *next = launch.parameters;
    for (int i = 0; i < MAX_PARAMETERS && function->sizes[i] != 0; i++) next = mempcpy(next, parameters[i], function->sizes[i]);
    return submit(stream, &launch.operation, sizeof launch);
}
