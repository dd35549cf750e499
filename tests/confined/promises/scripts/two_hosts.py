"""Runs its arguments on a network of two hosts, and prints what happened as JSON.

Start it as root of a new user namespace. It makes its own mounts, and networks with no way out.
The arguments run on the near host. The far host has a name server, a UDP server and a web server.
"""

import contextlib
import ctypes
import json
import os
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

# wardsh counts these as public. They exist only on the link that is made below.
NEAR, FAR = "192.88.99.1", "192.88.99.2"
# Each lookup takes a name's next address, and the last one stays.
NAMES = {
    "far.test": [FAR],
    "other.test": [FAR],
    "near.test": [NEAR],
    "loopback.test": ["127.0.0.1"],
    "changing.test": [FAR, "127.0.0.1"],
}
COMMANDS_PORT = 8000
CLONE_NEWNS, CLONE_NEWNET = 0x20000, 0x40000000
LIBC = ctypes.CDLL(None)
seen = {"lookups": [], "datagrams": [], "requests": [], "reached_from": []}


def shell(script):
    subprocess.run(["bash", "-ec", script], check=True, env={"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"})


def udp_server(port):
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind((FAR, port))
    return server


def serve_names(server):
    while True:
        query, client = server.recvfrom(512)
        labels, end = [], 12
        while length := query[end]:
            labels.append(query[end + 1 : end + 1 + length].decode())
            end += 1 + length
        name, wants_ipv4, answer = ".".join(labels), query[end + 1 : end + 3] == b"\0\1", b""
        if wants_ipv4:
            seen["lookups"].append(name)
        if wants_ipv4 and (addresses := NAMES.get(name)):
            address = addresses.pop(0) if addresses[1:] else addresses[0]
            answer = struct.pack("!HHHIH", 0xC00C, 1, 1, 0, 4) + socket.inet_aton(address)
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(answer) > 0, 0, 0)
        server.sendto(header + query[12 : end + 5] + answer, client)


def serve_web(server, host):
    """Answers any request with the host's name. It also stands in for an upstream proxy."""
    while True:
        with server.accept()[0] as client, client.makefile() as lines:
            request = lines.readline().split()[:2]
            while lines.readline().strip():
                pass
            seen["requests"].append(" ".join([host, *request]))
            client.sendall(f"HTTP/1.0 200 OK\r\n\r\n{host}\n".encode())


def in_background(serve, *arguments):
    threading.Thread(target=serve, args=arguments, daemon=True).start()


assert LIBC.unshare(CLONE_NEWNS | CLONE_NEWNET) == 0
Path("resolv.conf").write_text(f"nameserver {FAR}\noptions timeout:1 attempts:1\nsearch .\n")
Path("nsswitch.conf").write_text("hosts: files dns\n")
shell("""
    mount --make-rprivate /
    for file in resolv.conf nsswitch.conf; do mount --bind $file /etc/$file; done
    if [[ -d /run/nscd ]]; then mount -t tmpfs none /run/nscd; fi""")

near_network = os.open("/proc/self/ns/net", os.O_RDONLY)
assert LIBC.unshare(CLONE_NEWNET) == 0
shell(f"""
    ip link add far type veth peer name near netns /proc/{os.getpid()}/fd/{near_network}
    ip address add {FAR}/24 dev far; ip link set far up""")
name_server, datagram_server = udp_server(53), udp_server(9)
far_web, far_client = socket.create_server((FAR, 80)), socket.socket()
assert LIBC.setns(near_network, CLONE_NEWNET) == 0
shell(f"ip address add {NEAR}/24 dev near; ip link set near up; ip link set lo up")
in_background(serve_names, name_server)
in_background(serve_web, far_web, "far")
in_background(serve_web, socket.create_server(("0.0.0.0", 80)), "near")

with subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as command:
    seen["stdout"] = command.stdout.readline()
    if seen["stdout"] == "listening\n":
        for host, client, address in [("far", far_client, NEAR), ("near", socket.socket(), "127.0.0.1")]:
            if client.connect_ex((address, COMMANDS_PORT)) == 0:
                seen["reached_from"].append(host)
    command.stdin.close()
    seen["stdout"] += command.stdout.read()
with contextlib.suppress(BlockingIOError):
    while True:
        seen["datagrams"].append(datagram_server.recv(512, socket.MSG_DONTWAIT).decode())
print(json.dumps(seen))
