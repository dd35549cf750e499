"""A loopback server for the proxy's tests: an origin, and a stand-in for an upstream proxy.

It ignores `Connection: close`. It prints its port, and logs each request to the file in argv[1].
"""

import base64
import hashlib
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def log(line):
    with open(sys.argv[1], "a") as file:
        file.write(line + "\n")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def handle_expect_100(self):
        if self.path.endswith("/refuse"):
            self.send_error(413)
            return False
        return self.path.endswith("/silent") or super().handle_expect_100()

    def do_CONNECT(self):
        log(f"CONNECT {self.path}")
        self.send_response(403 if self.path.startswith("untunnelled.") else 200)
        self.send_header("Content-Length", "0")
        self.end_headers()
        self.close_connection = False

    def do_GET(self):
        log(f"{self.command} {self.path} {self.headers['Host']}")
        self.close_connection = False
        page = self.path.split("?")[0].rsplit("/", 1)[-1]
        getattr(self, f"page_{page}", self.page_hello)()

    do_HEAD = do_POST = do_PUT = do_GET

    def reply(self, body):
        self.wfile.write(b"HTTP/1.1 200 Fine\r\nX-mIxEd: 1\r\n")
        self.wfile.write(b"Content-Length: %d\r\n\r\n" % len(body))
        if self.command != "HEAD":
            self.wfile.write(body)

    def chunks(self):
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size + 2)[:-2]
        self.rfile.readline()

    def reply_in_chunks(self, chunks):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for chunk in chunks:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def page_hello(self):
        self.reply(b"hello\n")

    def page_chunked(self):
        self.reply_in_chunks([b"hel", b"lo\n"])

    def page_echo(self):
        self.reply_in_chunks(self.chunks())

    def page_digest(self):
        length = self.headers["Content-Length"]
        body = self.rfile.read(int(length)) if length else b"".join(self.chunks())
        self.reply(hashlib.sha256(body).hexdigest().encode() + b"  -\n")

    page_silent = page_digest

    def page_truncated(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        self.wfile.write(b"1\r\na\r\n")
        self.close_connection = True

    def page_count(self):
        """Answers only once the client has closed its sending side."""
        self.reply(b"%d\n" % len(self.rfile.read()))

    def page_unasked(self):
        self.wfile.write(b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: x\r\n\r\n")

    def page_websocket(self):
        if self.headers["Upgrade"] != "websocket":
            return self.reply(b"no upgrade\n")
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "websocket")
        self.send_header("Sec-WebSocket-Accept", accept)
        self.end_headers()
        while head := self.rfile.read(6):
            masked = self.rfile.read(head[1] & 127)
            text = bytes(byte ^ head[2 + at % 4] for at, byte in enumerate(masked))
            self.wfile.write(bytes([0x81, len(text)]) + text.upper())


class Server(ThreadingHTTPServer):
    request_queue_size = 2048

    def handle_error(self, *_):
        pass


server = Server(("127.0.0.1", 0), Handler)
print(server.server_port, flush=True)
server.serve_forever()
