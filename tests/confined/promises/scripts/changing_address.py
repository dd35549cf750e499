"""Connects again and again, while a child swaps the address between our own server's and the test's.

Both servers have the port that the argument names, so the addresses differ in only one byte.
"""

import ctypes
import mmap
import os
import select
import signal
import socket
import struct
import sys

LIBC = ctypes.CDLL(None)
PORT, LAST_BYTE = int(sys.argv[1]), 7
own = socket.create_server(("127.0.0.2", PORT), backlog=1000)
address = mmap.mmap(-1, 16)
address[:8] = struct.pack("H", socket.AF_INET) + struct.pack("!H", PORT) + socket.inet_aton("127.0.0.2")

if (child := os.fork()) == 0:
    signal.alarm(60)
    while True:
        address[LAST_BYTE] ^= 1 ^ 2

for attempt in range(300):
    # Now and then waits for each address, so that both are tried even if the child seldom runs.
    while attempt % 30 == 0 and address[LAST_BYTE] != 1 + attempt // 30 % 2:
        os.sched_yield()
    with socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as client:
        LIBC.connect(client.fileno(), ctypes.byref(ctypes.c_char.from_buffer(address)), 16)
os.kill(child, signal.SIGKILL)
os.waitpid(child, 0)
if select.select([own], [], [], 0)[0]:
    print("reached its own server")
