"""Sets up things outside the sandbox, and runs its arguments with their addresses appended."""

import ctypes
import fcntl
import json
import os
import socket
import subprocess
import sys
import termios
import threading
from pathlib import Path

HOME = Path.home()
LIBC = ctypes.CDLL(None)
IPC_CREATE, IPC_REMOVE = 0o1600, 0


def bound(address, family=socket.AF_UNIX, kind=socket.SOCK_STREAM, shares_port=False):
    server = socket.socket(family, kind)
    if shares_port:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    server.bind(address)
    if kind == socket.SOCK_STREAM:
        server.listen()
    return server


def echo(server):
    while True:
        server.sendto(*server.recvfrom(1))


def take_terminal():
    os.setsid()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


(HOME / ".ssh").mkdir()
(HOME / ".local/state/wardsh").mkdir(parents=True)
for name in [".ssh/id_test", "notes", "doomed"]:
    (HOME / name).write_text("fake")
loopback = ("127.0.0.1", 0)
tcp, shared = bound(loopback, socket.AF_INET), bound(loopback, socket.AF_INET, shares_port=True)
udp = bound(loopback, socket.AF_INET, socket.SOCK_DGRAM)
threading.Thread(target=echo, args=[udp], daemon=True).start()
kept = [bound(name) for name in [str(HOME / "host.sock"), "host.sock", "swapped.sock", f"\0{HOME}"]]
kept.append(bound(str(HOME / "host.dgram"), kind=socket.SOCK_DGRAM))
_, terminal = os.openpty()
os.dup2(os.open(HOME / "notes", os.O_RDONLY), 77)
key = 0x77000000 + os.getpid()
segment = LIBC.shmget(key, 4096, IPC_CREATE)
victim = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
targets = {
    "tcp": tcp.getsockname()[1],
    "shared_port": shared.getsockname()[1],
    "udp": udp.getsockname()[1],
    "abstract": str(HOME),
    "process": victim.pid,
    "parent": os.getpid(),
    "shared_memory": key,
    "terminal": os.ttyname(terminal),
}
try:
    done = subprocess.run(
        [*sys.argv[1:], json.dumps(targets)], stdin=terminal, close_fds=False, preexec_fn=take_terminal
    )
finally:
    LIBC.shmctl(segment, IPC_REMOVE, None)
sys.exit(done.returncode)
