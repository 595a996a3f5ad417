/* The standard error of each call. The host counts all that a task prints, and a task makes many calls. So each
 * call prints to a file of its own, and only as much is passed on as a message needs, unless one call exceeds the limit.
 * The host trusts none of this: its own count and the task's memory limit hold whatever the runner does. */

struct call_log {
    int fd;
    off_t passed; /* how far it has been passed on, or skipped */
};

enum {
    LOG_SAMPLE = 16 << 10, /* of the calls that go well, and again of the one that fails */
    LOG_RESERVE = 64,      /* for the runner's last words */
};

static off_t log_limit, log_total;

static off_t least(off_t a, off_t b) { return a < b ? a : b; }

static off_t log_size(const struct call_log *log) {
    struct stat info;
    return fstat(log->fd, &info) == 0 ? info.st_size : 0;
}

/* Passes on up to count more bytes. */
static void pass_on(struct call_log *log, off_t count) {
    static char buffer[1 << 16];
    while (count > 0) {
        ssize_t length = pread(log->fd, buffer, (size_t)least(count, sizeof buffer), log->passed);
        if (length > 0) length = write(STDERR_FILENO, buffer, (size_t)length);
        if (length <= 0) return;
        log->passed += length;
        log_total += length;
        count -= length;
    }
}

/* Passes on a task's first words. A call that is over the limit ends the task, by showing the host as much. */
static void check_log(struct call_log *log) {
    if (log_size(log) > log_limit) {
        pass_on(log, log_limit + 1 - log->passed);
        _exit(1);
    }
    pass_on(log, least(LOG_SAMPLE, log_limit / 2) - log_total);
}

/* Passes on the end of a call that failed, within the limit. */
static void pass_on_last_words(struct call_log *log) {
    off_t room = least(LOG_SAMPLE, log_limit - log_total - LOG_RESERVE), size = log_size(log);
    if (size - log->passed > room) log->passed = size - room;
    pass_on(log, room);
}
