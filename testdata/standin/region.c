/* The ranges of addresses that the driver knows, against which calls are checked. */
#include <pthread.h>

#include "driver.h"

enum { MAX_REGIONS = 4096 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct region regions[MAX_REGIONS];
static int count;

static bool overlaps(const struct region *r, unsigned kinds, uint64_t address, uint64_t size) {
    return (r->kind & kinds) && address < r->address + r->size && (address >= r->address || r->address - address < size);
}

CUresult region_add(struct region region) {
    pthread_mutex_lock(&mutex);
    bool has_room = count < MAX_REGIONS;
    if (has_room) regions[count++] = region;
    pthread_mutex_unlock(&mutex);
    return has_room ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

bool region_overlapping(unsigned kinds, uint64_t address, uint64_t size, struct region *found) {
    pthread_mutex_lock(&mutex);
    int i = 0;
    while (i < count && !overlaps(&regions[i], kinds, address, size)) i++;
    bool exists = i < count;
    if (exists && found) *found = regions[i];
    pthread_mutex_unlock(&mutex);
    return exists;
}

/* Only a whole region can be removed. */
bool region_remove(unsigned kinds, uint64_t address, uint64_t size) {
    pthread_mutex_lock(&mutex);
    int i = 0;
    while (i < count && !((regions[i].kind & kinds) && regions[i].address == address && regions[i].size == size)) i++;
    bool exists = i < count;
    if (exists) regions[i] = regions[--count];
    pthread_mutex_unlock(&mutex);
    return exists;
}

/* Reports whether regions with that protection cover a range. Only mappings may do so together. */
bool regions_allow(unsigned kinds, uint64_t address, uint64_t size, int protection) {
    struct region r;
    while (region_overlapping(kinds, address, 1, &r) && (r.protection & protection) == protection) {
        uint64_t covered = r.address + r.size - address;
        if (covered >= size) return true;
        if (r.kind != MAPPED) return false;
        address += covered;
        size -= covered;
    }
    return false;
}

void regions_protect(uint64_t address, uint64_t size, int protection) {
    pthread_mutex_lock(&mutex);
    for (int i = 0; i < count; i++)
        if (overlaps(&regions[i], MAPPED, address, size)) regions[i].protection = protection;
    pthread_mutex_unlock(&mutex);
}
