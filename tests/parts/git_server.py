"""Git's own HTTP backend on loopback, behind a login."""

import base64
import contextlib
import http.server
import os
import subprocess

from farm.system import processes
from tests.parts.loopback import in_thread


class GitServer(http.server.ThreadingHTTPServer):
    def __init__(self, folder, login):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.login = folder, login
        self.address = f"127.0.0.1:{self.server_port}"
        self.command_lines = set()
        """Of the processes that named this server, seen while they waited for an answer."""

    def look_at_clients(self):
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if self.address in (line := " ".join(processes.arguments(int(pid)))):
                    self.command_lines.add(line)


def serve_git(folder, login):
    return in_thread(GitServer(folder, login))


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.look_at_clients()
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.headers["Authorization"] != f"Basic {base64.b64encode(self.server.login.encode()).decode()}":
            self.wfile.write(b"HTTP/1.0 401 Unauthorized\r\nWWW-Authenticate: Basic\r\n\r\n")
            return
        path, _, query = self.path.partition("?")
        request = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
        }
        answer = subprocess.run(["git", "http-backend"], env=request, input=body, capture_output=True)
        self.wfile.write(b"HTTP/1.0 200 OK\r\n" + answer.stdout)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *arguments):
        pass
