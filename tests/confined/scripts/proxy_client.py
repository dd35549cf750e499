"""Clients for the proxy's tests. Usage: proxy_client.py FUNCTION ARGUMENT..."""

import http.client
import os
import resource
import socket
import sys

socket.setdefaulttimeout(60)


def connect(address=None):
    host, port = (address or os.environ["http_proxy"][7:]).split(":")
    return socket.create_connection((host, int(port)))


def get(host, path, headers=""):
    return f"GET http://{host}/{path} HTTP/1.1\r\nHost: other\r\n{headers}\r\n".encode()


def response(connection):
    answer = http.client.HTTPResponse(connection)
    answer.begin()
    return answer


def rest(connection):
    return connection.makefile("rb").read()


def second_request(first, second, address=None):
    """Follows a request with one for another host: after its response, and at once."""
    upgrade = "Connection: upgrade\r\nUpgrade: x\r\n"
    for path, headers in [("hello", ""), ("hello", upgrade), ("unasked", "")]:
        for is_pipelined in [False, True]:
            connection, follower = connect(address), get(second, "second")
            connection.sendall(get(first, path, headers) + follower * is_pipelined)
            if not is_pipelined:
                answer = response(connection)
                answer.read()
                print(answer.status, answer.getheader("Connection"))
                connection.sendall(follower)
            connection.shutdown(socket.SHUT_WR)
            rest(connection)


def old_client(host):
    connection = connect()
    request = get(host, "chunked", "Connection: keep-alive\r\n")
    connection.sendall(request.replace(b"HTTP/1.1", b"HTTP/1.0"))
    print(rest(connection))


def streaming(host):
    """Sends each chunk only after the one before it has come back."""
    connection = connect()
    connection.sendall(get(host, "echo", "Transfer-Encoding: chunked\r\n"))
    answer = response(connection)
    for word in [b"one", b"two"]:
        connection.sendall(b"3\r\n%s\r\n" % word)
        print(answer.read(3).decode())
    connection.sendall(b"0\r\n\r\n")
    assert answer.read() == b""


def half_close(host):
    tunnel = f"CONNECT {host} HTTP/1.1\r\n\r\n".encode()
    body = b"x" * 3_000_000
    sized = get(host, "count", f"Content-Length: {len(body)}\r\n") + body
    for request in [get(host, "count"), sized, tunnel + sized]:
        connection = connect()
        connection.sendall(request)
        connection.shutdown(socket.SHUT_WR)
        print(int(rest(connection).split()[-1]))


def malformed(host):
    for request in [
        b"nonsense\r\n\r\n",
        b"GET /hello HTTP/1.1\r\nHost: %s\r\n\r\n" % host.encode(),
        get(f"user@{host}", "hello"),
        get(host, "hello").replace(b"http:", b"https:"),
        get(host, "hello", "Content-Length: 1\r\nContent-Length: 2\r\n"),
        get(host, "hello", f"X: {'x' * 70_000}\r\n"),
    ]:
        connection = connect()
        connection.sendall(request)
        print(response(connection).status)


def status(host):
    connection = connect()
    connection.sendall(get(host, "hello"))
    print(response(connection).status)


def hold(host, count):
    """Opens tunnels until there are enough or one is refused, then uses each."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    held = []
    while len(held) < int(count):
        connection = connect()
        connection.sendall(f"CONNECT {host} HTTP/1.1\r\n\r\n".encode())
        answer = response(connection)
        if answer.status != 200:
            print(answer.status, answer.read().decode(), end="", flush=True)
            os.system(f"curl -s -o /dev/null -w '%{{http_code}}\n' --noproxy '' {host}")
            break
        held.append(connection)
    for connection in held:
        connection.sendall(get(host, "hello"))
        assert response(connection).read() == b"hello\n"
        connection.shutdown(socket.SHUT_WR)
        rest(connection)
    print(len(held))
    status(host)


globals()[sys.argv[1]](*sys.argv[2:])
