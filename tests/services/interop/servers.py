"""Starting a server on loopback, and waiting until it answers."""

import contextlib
import socket
import subprocess
import time


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def retried(attempt, server, log):
    """Tries until the server has started."""
    deadline = time.monotonic() + 180
    while True:
        try:
            return attempt()
        except Exception:
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.3)


@contextlib.contextmanager
def serving(command, port, folder, is_ready):
    log = folder / "log"
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output, cwd=folder) as server:
        try:
            retried(lambda: socket.create_connection(("127.0.0.1", port)).close(), server, log)
            retried(is_ready, server, log)
            yield
        finally:
            server.kill()
