"""Things to put between pctl and its real servers, on loopback."""

import http.client
import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@contextmanager
def _serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def s3_proxy(target, meddle):
    """Gives its URL. `meddle(request, forward)` returns a status, headers and a body, or None to hang up."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        cut_at = None  # `meddle` may set it, to hang up after so many bytes of the body.

        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))

            def forward():
                connection = http.client.HTTPConnection(urlsplit(target).netloc)
                connection.request(self.command, self.path, body, dict(self.headers))
                answer = connection.getresponse()
                return answer.status, answer.getheaders(), answer.read()

            self.close_connection = True
            if answer := meddle(self, forward):
                status, headers, content = answer
                self.send_response_only(status)
                for name, value in headers:
                    if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                        self.send_header(name, value)
                self.send_header("Content-Length", len(content))
                self.send_header("Connection", "close")
                with suppress(ConnectionError):
                    self.end_headers()
                    self.wfile.write(content[: self.cut_at])

        do_HEAD = do_GET = do_PUT = do_POST = do_DELETE = relay  # noqa: N815

    with _serving(ThreadingHTTPServer(("127.0.0.1", 0), Handler)) as server:
        yield f"http://127.0.0.1:{server.server_port}"


@contextmanager
def tcp_relay(port):
    """Gives its own port, and a function after which the connections made so far stay open but carry nothing."""
    living, closing = [], threading.Event()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            living.append(self)
            with socket.create_connection(("127.0.0.1", port)) as far, suppress(OSError):
                while not closing.is_set():
                    for end in select.select([self.request, far], [], [], 0.1)[0]:
                        if self not in living:
                            closing.wait()
                        if not (data := end.recv(1 << 16)):
                            return
                        (far if end is self.request else self.request).sendall(data)

    with _serving(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)) as server:
        try:
            yield server.server_address[1], living.clear
        finally:
            closing.set()
