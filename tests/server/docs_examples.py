"""The examples of docs/server.md, and the proxy that it describes."""

import re
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.server.live_server import wait_until

NGINX = shutil.which("openssl") and shutil.which("nginx")


def get_examples(language):
    text = (Path(__file__).parents[2] / "docs/server.md").read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


@contextmanager
def run_https_proxy(directory, server_port):
    """Run nginx on loopback with the manual's configuration, and yield its URL."""
    with socket.create_server(("127.0.0.1", 0)) as free_socket:
        port = free_socket.getsockname()[1]
    certificate_command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
    subprocess.run([*certificate_command.split(), "-keyout", "key.pem", "-out", "cert.pem"], cwd=directory, check=True)
    [server] = get_examples("nginx")
    server = server.replace("443", f"127.0.0.1:{port}").replace(":8000", f":{server_port}")
    temp_paths = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (directory / "nginx.conf").write_text(
        f"daemon off; master_process off; pid pid; events {{}} http {{ access_log access.log; {temp_paths} {server} }}"
    )
    with subprocess.Popen([NGINX, "-p", directory, "-c", "nginx.conf", "-e", "error.log"]) as nginx:
        try:
            wait_until(lambda: (directory / "pid").exists() or nginx.poll() is not None)
            assert nginx.poll() is None
            yield f"https://127.0.0.1:{port}"
        finally:
            nginx.terminate()
