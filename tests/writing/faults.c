/* Preloaded into a server, this fails or kills it at the n-th change that it makes to files.
 *
 * FAULT_CONTROL names a file of two integers that the test writes: how many steps are left, and
 * what happens then. FAULT_RENAMEAT2 is an errno for every renameat2, which keyfold calls without
 * the C library. EINVAL makes the file system one that has no atomic exchange, such as NFS.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NOTHING, KILL, FAIL_ONCE, FILL_DISK };

static struct { int left, fault; } *control;

__attribute__((constructor)) static void start(void) {
    int file = syscall(SYS_openat, AT_FDCWD, getenv("FAULT_CONTROL"), O_RDWR | O_CLOEXEC);
    control = mmap(NULL, sizeof *control, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    int error = atoi(getenv("FAULT_RENAMEAT2"));
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_renameat2, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
    if (error && (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter)))
        abort();
}

/* Whether this step fails. A full disk stays full, but things can be removed from it. */
static int fails(int needs_space) {
    if (!control || control->fault == NOTHING) return 0;
    int left = __atomic_sub_fetch(&control->left, 1, __ATOMIC_SEQ_CST);
    if (left <= 0 && control->fault == KILL) kill(getpid(), SIGKILL);
    if (control->fault == FILL_DISK ? left > 0 || !needs_space : left != 0) return 0;
    errno = control->fault == FILL_DISK ? ENOSPC : EIO;
    return 1;
}

static int is_file(int descriptor) {
    struct stat status;
    return descriptor > 2 && fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
#define STEP(name, parameters, arguments, needs_space) \
    int name parameters { return fails(needs_space) ? -1 : REAL(name) arguments; }

STEP(mkdir, (const char *path, mode_t mode), (path, mode), 1)
STEP(linkat, (int a, const char *from, int b, const char *to, int flags), (a, from, b, to, flags), 1)
STEP(fdatasync, (int file), (file), 1)
STEP(fsync, (int file), (file), 0)
STEP(unlink, (const char *path), (path), 0)
STEP(unlinkat, (int folder, const char *path, int flags), (folder, path, flags), 0)

int rename(const char *from, const char *to) { return fails(0) ? -1 : REAL(rename)(from, to); }

int open64(const char *path, int flags, ...) {
    if (flags & O_CREAT && fails(1)) return -1;
    return syscall(SYS_openat, AT_FDCWD, path, flags, flags & O_TMPFILE ? 0600 : 0666);
}

ssize_t write(int file, const void *bytes, size_t length) {
    return is_file(file) && fails(1) ? -1 : syscall(SYS_write, file, bytes, length);
}
