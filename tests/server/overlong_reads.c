/* Preloaded into a server, this makes it panic: while the file that OVERLONG_READS names exists,
 * pread claims to have read more than it was asked for, and Rust's read_exact_at slices past its
 * buffer. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t pread64(int file, void *buffer, size_t bytes, off64_t offset) {
    ssize_t done = syscall(SYS_pread64, file, buffer, bytes, offset);
    return access(getenv("OVERLONG_READS"), F_OK) == 0 ? (ssize_t)bytes + 1 : done;
}
