/* The CPU as a device. Its memory is the second half of the arena. */
static void device_open(void) {}
static char *device_memory(void) { return arena + header->mirror; }
static void to_device(char *to, const char *from, size_t size) { memcpy(to, from, size); }
static void from_device(char *to, const char *from, size_t size) { memcpy(to, from, size); }
static void device_fill(char *to, int value, size_t size) { memset(to, value, size); }
static void device_clear_cache(void) {}
static void device_finish(void) {}
