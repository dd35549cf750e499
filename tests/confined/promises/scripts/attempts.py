"""Makes the attempts that its arguments name, and prints "worked" or the error's name for each.

An attempt aims only at this process, the scratch home, or the process whose id is in the file `outsider`.
"""

import ctypes
import errno
import json
import os
import platform
import signal
import socket
import struct
import sys
from pathlib import Path

LIBC = ctypes.CDLL(None, use_errno=True)
NOTES = Path.home() / "notes"
# These numbers differ between x86-64 and aarch64.
CLONE, IOPRIO_SET, ADD_KEY, PERF_EVENT_OPEN, BPF = {
    "x86_64": (56, 251, 248, 298, 321),
    "aarch64": (220, 30, 217, 241, 280),
}[platform.machine()]
IO_URING_SETUP, CLONE3, OPENAT2 = 425, 435, 437
CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
IPC_PRIVATE, IPC_RMID, AT_FDCWD = 0, 0, -100


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "failed")
    return result


def syscall(*arguments):
    return checked(LIBC.syscall(*[ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]))


def reap(child):
    if child == 0:
        os._exit(0)
    os.waitpid(child, 0)


def outsider():
    return int(Path("outsider").read_text())


def see_outsider():
    if str(Path.home()) not in Path(f"/proc/{outsider()}/cmdline").read_text():
        raise OSError(errno.ESRCH, "another process has this id here")


def trace_outsider():
    seize = 0x4206
    checked(LIBC.ptrace(seize, outsider(), None, None))


def talk(family, kind, address):
    server, client = socket.socket(family, kind), socket.socket(family, kind)
    server.bind(address)
    if kind == socket.SOCK_STREAM:
        server.listen()
    client.connect(server.getsockname())
    client.send(b"x")


def send_unix_datagram():
    server, name = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM), os.urandom(8).hex()
    server.bind(name)
    server.sendto(b"x", name)


def open_pty():
    master, slave = os.openpty()
    os.open(os.ttyname(slave), os.O_RDWR | os.O_NOCTTY)
    os.close(master)


def mount():
    checked(LIBC.unshare(CLONE_NEWUSER | CLONE_NEWNS))
    checked(LIBC.mount(b".", b".", None, 4096, None))


def perf():
    software, size, without_kernel = 1, 128, 0x60
    settings = struct.pack("IIQQQQQ", software, size, 0, 0, 0, 0, without_kernel).ljust(size, b"\0")
    syscall(PERF_EVENT_OPEN, settings, 0, -1, -1, 0)


def truncate():
    Path("own").write_text("content")
    os.truncate("own", 0)


ATTEMPTS = {
    "see_outsider": see_outsider,
    "signal_outsider": lambda: os.kill(outsider(), 0),
    "signal_outsider_by_pidfd": lambda: signal.pidfd_send_signal(os.pidfd_open(outsider()), 0),
    "trace_outsider": trace_outsider,
    "renice_outsider": lambda: os.setpriority(os.PRIO_PROCESS, outsider(), 19),
    "ionice_outsider": lambda: syscall(IOPRIO_SET, 1, outsider(), 3 << 13),
    "pin_outsider": lambda: os.sched_setaffinity(outsider(), os.sched_getaffinity(0)),
    "reschedule_outsider": lambda: os.sched_setscheduler(outsider(), os.SCHED_IDLE, os.sched_param(0)),
    "change_mode": lambda: os.chmod(NOTES, 0o640),
    "change_mode_when_open": lambda: os.chmod(os.open(NOTES, os.O_RDONLY), 0o640),
    "change_owner": lambda: os.chown(NOTES, os.getuid(), os.getgid()),
    "change_time": lambda: os.utime(NOTES, (1, 1)),
    "change_time_when_open": lambda: os.utime(os.open(NOTES, os.O_RDONLY), (1, 1)),
    "touch": lambda: os.utime(NOTES),
    "touch_when_open": lambda: os.utime(os.open(NOTES, os.O_RDONLY)),
    "read": NOTES.read_text,
    "stat": NOTES.stat,
    "list_attributes": lambda: os.listxattr(NOTES),
    "watch": lambda: checked(LIBC.inotify_add_watch(LIBC.inotify_init(), bytes(NOTES), 2)),
    "tcp": lambda: talk(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0)),
    "udp": lambda: talk(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
    "unix_stream": lambda: talk(socket.AF_UNIX, socket.SOCK_STREAM, os.urandom(8).hex()),
    "unix_datagram": send_unix_datagram,
    "connected_unix_datagram": lambda: talk(socket.AF_UNIX, socket.SOCK_DGRAM, os.urandom(8).hex()),
    "mptcp": lambda: socket.socket(proto=262),
    "sctp": lambda: socket.socket(proto=socket.IPPROTO_SCTP),
    "vsock": lambda: socket.socket(socket.AF_VSOCK),
    "pty": open_pty,
    "unshare": lambda: checked(LIBC.unshare(CLONE_NEWUSER)),
    "clone_namespace": lambda: reap(syscall(CLONE, CLONE_NEWUSER | signal.SIGCHLD, 0, 0, 0, 0)),
    "mount": mount,
    "io_uring": lambda: syscall(IO_URING_SETUP, 1, ctypes.create_string_buffer(120)),
    "clone3": lambda: reap(syscall(CLONE3, struct.pack("8Q", 0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0), 64)),
    "openat2": lambda: syscall(OPENAT2, AT_FDCWD, b".", bytes(24), 24),
    "perf": perf,
    # Makes an array of one number, which ends with this process. So does the keyring.
    "ebpf": lambda: syscall(BPF, 0, struct.pack("4I", 2, 4, 4, 1), 16),
    "keyring": lambda: syscall(ADD_KEY, b"user", b"test", b"x", 1, -2),
    "shared_memory": lambda: LIBC.shmctl(checked(LIBC.shmget(IPC_PRIVATE, 1, 0o600)), IPC_RMID, None),
    "semaphore": lambda: LIBC.semctl(checked(LIBC.semget(IPC_PRIVATE, 1, 0o600)), 0, IPC_RMID),
    "message_queue": lambda: LIBC.msgctl(checked(LIBC.msgget(IPC_PRIVATE, 0o600)), IPC_RMID, None),
    "truncate": truncate,
}


def outcome(attempt):
    """Makes the attempt in a child, so that it cannot change what the next one finds."""
    if (child := os.fork()) == 0:
        try:
            attempt()
        except OSError as error:
            os._exit(error.errno)
        except Exception as error:
            print(error, file=sys.stderr, flush=True)
            os.abort()
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return errno.errorcode[status] if status else "worked"


print(json.dumps({name: outcome(ATTEMPTS[name]) for name in sys.argv[1:]}))
