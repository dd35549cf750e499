"""What ordinary programs ask of the kernel. Each check raises if the sandbox is in its way."""

import asyncio
import contextlib
import http.server
import multiprocessing
import os
import pty
import random
import signal
import socket
import subprocess
import tempfile
import threading
import urllib.request
from multiprocessing import shared_memory


def pools():
    for method in ["fork", "forkserver", "spawn"]:
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert pool.map(abs, [-1, -2]) == [1, 2]
    with multiprocessing.Manager() as manager:
        assert list(manager.list([1])) == [1]
    block = shared_memory.SharedMemory(create=True, size=16)
    block.close()
    block.unlink()


async def event_loop():
    assert await asyncio.to_thread(abs, -1) == 1
    server = await asyncio.start_server(lambda _, writer: writer.write(b"hi"), "127.0.0.1", 0)
    reader, _ = await asyncio.open_connection(*server.sockets[0].getsockname())
    assert await reader.read(2) == b"hi"


def web_server():
    for host in ["127.0.0.1", ""]:
        server = http.server.HTTPServer((host, 0), http.server.SimpleHTTPRequestHandler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for _ in range(3):
            assert urllib.request.urlopen(f"http://localhost:{server.server_port}/").status == 200


def free_port_then_serve():
    # Below the ports that other tests' servers are given: knocking at one of theirs is a real denial.
    for port in random.sample(range(20000, 32000), 100):
        with socket.socket() as finder, contextlib.suppress(OSError):
            finder.bind(("127.0.0.1", port))
            address = finder.getsockname()
            break
    with socket.socket() as server, socket.socket() as client:
        assert client.connect_ex(address) != 0
        server.bind(address)
        server.listen()
        assert client.connect_ex(address) == 0
        assert server.accept()[0].getpeername() == client.getsockname()
    with socket.socket() as late:
        assert late.connect_ex(address) != 0


def unix_sockets():
    with tempfile.TemporaryDirectory() as folder:
        for address in [f"{folder}/s", "relative.sock", f"\0{folder}"]:
            with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
                server.bind(address)
                server.listen()
                client.connect(address)
                client.send(b"x")
                assert server.accept()[0].recv(1) == b"x"
    os.unlink("relative.sock")


def many_sockets():
    for _ in range(1500):
        socket.socket().close()


def terminals():
    master, slave = pty.openpty()
    os.write(master, b"x\n")
    assert os.read(slave, 2) == b"x\n"
    assert (
        subprocess.run(["script", "-qec", "test -t 0", "/dev/null"], stdin=subprocess.DEVNULL).returncode == 0
    )


def own_processes():
    child = subprocess.Popen(["sleep", "60"], start_new_session=True)
    os.setpriority(os.PRIO_PROCESS, child.pid, 19)
    os.sched_setaffinity(child.pid, os.sched_getaffinity(0))
    os.killpg(child.pid, signal.SIGTERM)
    assert child.wait() == -signal.SIGTERM


if __name__ == "__main__":
    pools()
    asyncio.run(event_loop())
    web_server()
    free_port_then_serve()
    unix_sockets()
    many_sockets()
    terminals()
    own_processes()
    print("all ordinary")
