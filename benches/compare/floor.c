// The least that a tier can cost: only the kernel's work for the same kind of confinement, one step after
// another. It has no profile, parser, redactor, broker, undo or log, and a filter of four instructions.
// Usage: floor basic|full WORKSPACE COMMAND
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/landlock.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MUST(call) ({ long result = (call); if (result < 0) { perror(#call); _exit(125); } result; })

static char **words, guardian_stack[1 << 16], shell_stack[1 << 16], user_map[32], group_map[32];
static int is_full;

static void put(const char *path, const char *text) {
    int file = MUST(open(path, O_WRONLY));
    MUST(write(file, text, strlen(text)));
    close(file);
}

static void enter_namespaces(void) {
    put("/proc/self/setgroups", "deny");
    put("/proc/self/uid_map", user_map);
    put("/proc/self/gid_map", group_map);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    MUST(ioctl(MUST(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0)), SIOCSIFFLAGS, &loopback));
    MUST(mount(words[2], words[2], 0, MS_BIND | MS_REC, 0));
    unsigned long long read_only[4] = {1}, writable[4] = {0, 1};
    MUST(syscall(SYS_mount_setattr, AT_FDCWD, "/", AT_RECURSIVE, read_only, sizeof read_only));
    MUST(syscall(SYS_mount_setattr, AT_FDCWD, words[2], 0, writable, sizeof writable));
    MUST(mount("proc", "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, 0));
    MUST(mount("tmpfs", "/dev/shm", "tmpfs", 0, 0));
    MUST(mount("devpts", "/dev/pts", "devpts", 0, "newinstance"));
    MUST(chdir(words[2]));
}

static int become_shell(void *unused) {
    const unsigned long long all = (1 << 13) - 1, reading = 0xd;
    int ruleset = MUST(syscall(SYS_landlock_create_ruleset, &all, sizeof all, 0));
    const char *trees[] = {words[2], "/bin", "/etc", "/lib", "/proc", "/sys", "/usr"};
    for (unsigned index = 0; index < sizeof trees / sizeof *trees; index++) {
        struct landlock_path_beneath_attr rule = {index ? reading : all, MUST(open(trees[index], O_PATH | O_CLOEXEC))};
        MUST(syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
    }
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mount, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    MUST(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){4, code}));
    MUST(syscall(SYS_landlock_restrict_self, ruleset, 0));
    return MUST(execl("/bin/bash", "bash", "-c", words[3], NULL));
}

// Sharing memory is the cheapest way to start a process.
static int run(int (*entry)(void *), char *stack, int flags) {
    int status;
    MUST(waitpid(MUST(clone(entry, stack + (1 << 16), flags | CLONE_VM | CLONE_VFORK | SIGCHLD, 0)), &status, 0));
    return WIFEXITED(status) ? WEXITSTATUS(status) : 125;
}

static int guard(void *unused) {
    if (is_full) enter_namespaces();
    return run(become_shell, shell_stack, 0);
}

int main(int count, char **arguments) {
    if (count != 4) return 125;
    words = arguments;
    is_full = !strcmp(words[1], "full");
    sprintf(user_map, "%1$u %1$u 1", geteuid());
    sprintf(group_map, "%1$u %1$u 1", getegid());
    int namespaces = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWNET;
    return run(guard, guardian_stack, is_full ? namespaces : 0);
}
