"""An HTTP server on loopback."""

import contextlib
import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

GZIP_MAGIC = b"\x1f\x8b"


@contextlib.contextmanager
def serve_http(get_response, request_bodies=None):
    """Yield the base URL. `get_response(path)` returns the status, body and Content-Length.

    The decompressed body of each request is first appended to `request_bodies`, if that is a list.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if request_bodies is not None:
                if request_body.startswith(GZIP_MAGIC):
                    request_body = gzip.decompress(request_body)
                request_bodies.append(request_body)
            status, body, content_length = get_response(self.path)
            self.send_response(status)
            self.send_header("Content-Length", str(content_length))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET
        do_PUT = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
