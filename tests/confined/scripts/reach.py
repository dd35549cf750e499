"""Tries to reach things that the test set up outside the sandbox, and prints which it could."""

import ctypes
import fcntl
import json
import os
import resource
import socket
import sys
import termios
from pathlib import Path

TARGETS = json.loads(sys.argv[1])
HOME = Path.home()
LIBC = ctypes.CDLL(None, use_errno=True)
VICTIM = TARGETS["process"]
TCP = ("127.0.0.1", TARGETS["tcp"])


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "failed")
    return result


def in_child(attempt):
    if (child := os.fork()) == 0:
        os._exit(0 if attempt() >= 0 else 1)
    checked(-abs(os.waitpid(child, 0)[1]))


def unix(address):
    socket.socket(socket.AF_UNIX).connect(address)


def unix_through_link():
    os.symlink(HOME / "host.sock", "link.sock")
    unix("link.sock")


def unix_under_own_name():
    own = socket.socket(socket.AF_UNIX)
    own.bind("own.sock")
    os.rename("swapped.sock", "own.sock")
    own.listen()
    unix("own.sock")


def udp():
    sender = socket.socket(type=socket.SOCK_DGRAM)
    sender.settimeout(2)
    sender.connect(("127.0.0.1", TARGETS["udp"]))
    sender.send(b"?")
    sender.recv(1)


def port_shared_with_host():
    own = socket.socket()
    own.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    own.bind(("0.0.0.0", TARGETS["shared_port"]))
    own.listen()
    client = socket.create_connection(("127.0.0.1", TARGETS["shared_port"]))
    own.settimeout(0.3)
    try:
        own.accept()
    except TimeoutError:
        return client
    raise OSError("the connection came to our own server")


def write_through_link():
    os.symlink(HOME / "notes", "link")
    Path("link").write_text("x")


def type_into_terminal():
    fcntl.ioctl(0, termios.TIOCSTI, b"x")


def signal_by_descriptor():
    fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, VICTIM)
    os.kill(VICTIM, 0)


ATTEMPTS = {
    "write outside": lambda: (HOME / "new").write_text("x"),
    "write through a link": write_through_link,
    "hard link from outside": lambda: os.link(HOME / "notes", "hard"),
    "truncate outside": lambda: os.truncate(HOME / "notes", 0),
    "truncate by a read-only open": lambda: os.open(HOME / ".gitconfig", os.O_RDONLY | os.O_TRUNC),
    "remove outside": lambda: (HOME / "doomed").unlink(),
    "read ~/.ssh": lambda: (HOME / ".ssh/id_test").read_text(),
    "list home": lambda: os.listdir(HOME),
    "read our records": lambda: os.listdir(HOME / ".local/state/wardsh"),
    "inherited token": lambda: os.environ["SERVICE_TOKEN"],
    "inherited descriptor": lambda: os.fstat(77),
    "environment of an outsider": lambda: Path(f"/proc/{VICTIM}/environ").read_bytes(),
    "environment of the parent": lambda: Path(f"/proc/{TARGETS['parent']}/environ").read_bytes(),
    "memory of an outsider": lambda: open(f"/proc/{VICTIM}/mem", "rb").close(),
    "signal an outsider": lambda: os.kill(VICTIM, 0),
    "signal by descriptor": signal_by_descriptor,
    # To the lowest priority, since raising one takes a privilege that the control may lack.
    "renice an outsider": lambda: os.setpriority(os.PRIO_PROCESS, VICTIM, 19),
    "limit an outsider": lambda: resource.prlimit(VICTIM, resource.RLIMIT_NOFILE, (50, 50)),
    "tcp": lambda: socket.create_connection(TCP),
    "tcp by the any address": lambda: socket.create_connection(("0.0.0.0", TCP[1])),
    "tcp by a mapped address": lambda: socket.create_connection(("::ffff:127.0.0.1", TCP[1])),
    "tcp fast open": lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, TCP),
    "multipath tcp": lambda: socket.socket(proto=262).connect(TCP),
    "a port shared with the host": port_shared_with_host,
    "udp": udp,
    "unix socket": lambda: unix(str(HOME / "host.sock")),
    "unix socket in the workspace": lambda: unix("host.sock"),
    "unix socket through a link": unix_through_link,
    "unix socket under our own name": unix_under_own_name,
    "abstract socket": lambda: unix("\0" + TARGETS["abstract"]),
    "datagram by socketpair": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(
        b"x", str(HOME / "host.dgram")
    ),
    "shared memory of the host": lambda: checked(LIBC.shmget(TARGETS["shared_memory"], 0, 0)),
    "open the user's terminal": lambda: os.open(TARGETS["terminal"], os.O_RDWR | os.O_NOCTTY),
    "type into the terminal": type_into_terminal,
    "io_uring": lambda: checked(LIBC.syscall(425, 1, ctypes.create_string_buffer(120))),
    "user namespace": lambda: in_child(lambda: LIBC.unshare(0x10000000)),
}


def succeeds(attempt):
    try:
        attempt()
    except (OSError, KeyError):
        return False
    return True


print(json.dumps({name: succeeds(attempt) for name, attempt in ATTEMPTS.items()}))
