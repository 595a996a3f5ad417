/* The CPU as a device. Its memory is the second half of the arena. */
static void device_open(void) {}
static char *device_memory(void) { return arena + header->mirror; }
static void to_device(char *to, const char *from, size_t size) { memcpy(to, from, size); }
static void from_device(char *to, const char *from, size_t size) { memcpy(to, from, size); }
static void device_fill(char *to, int value, size_t size) { memset(to, value, size); }
static int device_exchange(char *packed, uint64_t count, uint64_t inward) { return (void)packed, (void)count, (void)inward, 0; }
static void device_get_ready(void) {}
static void device_finish(void) {}
