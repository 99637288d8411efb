"""A folder as a read-only S3 bucket on loopback, which waits before it answers each request."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qs, urlsplit

URL = "s3://bench/logs/"


class Store(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, folder: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.files = {f"logs/{path.name}": path for path in sorted(folder.glob("*.parquet"))}
        self.delay = 0.0


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Store

    def do_GET(self) -> None:
        time.sleep(self.server.delay)
        url = urlsplit(self.path)
        path = self.server.files.get(url.path.removeprefix("/bench/"))
        if "list-type" in url.query:
            self.send_listing(parse_qs(url.query).get("prefix", [""])[0])
        elif path is None:
            self.begin(404, 0)
        else:
            self.send_range(path)

    def do_HEAD(self) -> None:
        time.sleep(self.server.delay)
        self.begin(404, 0)

    def send_listing(self, prefix: str) -> None:
        entries = [
            f"<Contents><Key>{key}</Key><Size>{path.stat().st_size}</Size><ETag>1</ETag>"
            "<LastModified>2026-01-01T00:00:00Z</LastModified></Contents>"
            for key, path in self.server.files.items()
            if key.startswith(prefix)
        ]
        body = f"<ListBucketResult>{''.join(entries)}</ListBucketResult>".encode()
        self.begin(200, len(body))
        self.wfile.write(body)

    def send_range(self, path: Path) -> None:
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        self.begin(206, last + 1 - first, {"Content-Range": f"bytes {first}-{last}/{path.stat().st_size}"})
        with path.open("rb") as file:
            self.connection.sendfile(file, first, last + 1 - first)

    def begin(self, status: int, length: int, headers: dict[str, str] | None = None) -> None:
        self.send_response_only(status)
        for name, value in {"Content-Length": str(length), "ETag": "1", **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()


@contextmanager
def serving(folder: Path) -> Iterator[Store]:
    """Meanwhile, processes that this one starts find the folder's Parquet files at `URL`."""
    store = Store(folder)
    threading.Thread(target=store.serve_forever, daemon=True).start()
    variables = {
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{store.server_port}",
    }
    try:
        with mock.patch.dict(os.environ, variables):
            yield store
    finally:
        store.shutdown()
