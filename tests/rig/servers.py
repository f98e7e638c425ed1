"""Servers on loopback, started and stopped by the tests."""

import contextlib
import http.server
import socket
import ssl
import subprocess
import sys
import threading

from rig import tools, write
from rig.checkout import wait_until

_NGINX = """
daemon off;
master_process off;
pid {folder}/pid;
error_log {folder}/error.log;
events {{}}
http {{
  access_log {folder}/access.log;
  client_body_temp_path {folder}/body;
  proxy_temp_path {folder}/proxy; fastcgi_temp_path {folder}/fastcgi;
  uwsgi_temp_path {folder}/uwsgi; scgi_temp_path {folder}/scgi;
  server {{
    listen 127.0.0.1:{port};
    root {folder}/data;
    dav_methods PUT;
    create_full_put_path on;
    client_max_body_size 0;
    if ($http_authorization != "{authorization}") {{ return 401; }}
  }}
}}
"""
_HOLD_A_NETWORK = """
import fcntl, socket, struct
SET_FLAGS, UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sh22x", b"lo", UP))
test, listener = socket.socket(fileno=0), socket.create_server(("127.0.0.1", 0))
socket.send_fds(test, [b"."], [listener.fileno()])
test.recv(1)
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def _serving(command, port):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: _listening(port), 30)
            yield server
        finally:
            server.kill()


@contextlib.contextmanager
def nginx_cache(folder, authorization=""):
    port = free_port()
    write(
        folder, {"nginx.conf": _NGINX.format(folder=folder, port=port, authorization=authorization), "data/.keep": ""}
    )
    with _serving([tools.program("nginx"), "-e", folder / "error.log", "-c", folder / "nginx.conf"], port) as server:
        yield f"127.0.0.1:{port}", server


@contextlib.contextmanager
def buildbox(folder, *more_mounts):
    tools.program("bwrap")
    port, programs = free_port(), tools.buildbox()
    mounts = ("/usr", "/lib", "/lib64", "/bin", "/etc/alternatives", *more_mounts)
    command = [programs / "buildbox-casd", "--bind", f"127.0.0.1:{port}", "--buildbox-run", programs / "buildbox-run"]
    folder.mkdir()
    with _serving([*command, *(f"--runner-arg=--bind-mount={path}:{path}" for path in mounts), folder], port) as server:
        yield f"grpc://127.0.0.1:{port}", server


@contextlib.contextmanager
def web(reply, certificate=None, *, listener=None, logins=None):
    """`reply(path)` gives a body, a status, or (body, the length to claim). Yields the URL and the paths asked for.

    `listener` is a socket to serve on. `logins` has the Authorization header that the paths below a folder need.
    """
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            needed = next((login for folder, login in (logins or {}).items() if self.path.startswith(folder)), None)
            answer = 401 if needed and self.headers["Authorization"] != needed else reply(self.path)
            if answer is None or isinstance(answer, int):
                self.send_error(answer or 404)
                return
            body, length = answer if isinstance(answer, tuple) else (answer, len(answer))
            self.send_response(200)
            self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if listener:
            server.socket.close()
            server.socket = listener
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.socket.getsockname()[1]}", asked
        finally:
            server.shutdown()


@contextlib.contextmanager
def private_network():
    """A network that has only loopback. Yields the words that run a command in it, and a socket that listens there."""
    ours, theirs = socket.socketpair()
    command = [tools.program("unshare"), "--map-root-user", "--net", sys.executable, "-c", _HOLD_A_NETWORK]
    with subprocess.Popen(command, stdin=theirs) as holder, ours:
        theirs.close()
        _, (listener,), _, _ = socket.recv_fds(ours, 1, 1)
        enter = [tools.program("nsenter"), f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
        yield enter, socket.socket(fileno=listener)


def self_signed(folder):
    path = folder / "company.pem"
    context = ["-subj", "/CN=Test", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", path.with_suffix(".key")]
    tools.run(tools.program("openssl"), "req", "-x509", *key, *context, "-out", path)
    return path
