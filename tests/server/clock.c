/* Preloaded into a server, this puts its monotonic clock ahead by the seconds in the file that
 * CLOCK_AHEAD names. The test changes them while the server runs.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static const volatile long *ahead;

__attribute__((constructor)) static void start(void) {
    int file = open(getenv("CLOCK_AHEAD"), O_RDONLY | O_CLOEXEC);
    ahead = mmap(NULL, sizeof *ahead, PROT_READ, MAP_SHARED, file, 0);
    close(file);
    /* Python workers keep the real time. */
    unsetenv("LD_PRELOAD");
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
    int outcome = real(clock, time);
    if (ahead && clock == CLOCK_MONOTONIC) time->tv_sec += *ahead;
    return outcome;
}

/* Rust's threads wait until a time that they read from that clock, and the kernel has the real one. */
long syscall(long number, ...) {
    static long (*real)(long, ...);
    if (!real) real = dlsym(RTLD_NEXT, "syscall");
    long given[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++) given[i] = va_arg(list, long);
    va_end(list);
    struct timespec until;
    int is_wait = number == SYS_futex && (int)given[1] == FUTEX_WAIT_BITSET_PRIVATE;
    if (ahead && is_wait && given[3]) {
        until = *(struct timespec *)given[3];
        until.tv_sec = until.tv_sec > *ahead ? until.tv_sec - *ahead : 0;
        given[3] = (long)&until;
    }
    return real(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}
