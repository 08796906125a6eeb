"""A real `farm serve` on loopback, and a browser for it."""

import contextlib
import re
import shutil
import urllib.error
import urllib.request

from playwright.sync_api import sync_playwright

from tests.parts import debian
from tests.parts.loopback import wait_until

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-gpu", "--disable-sync"]


class Site:
    def __init__(self, project, *options):
        """It ends with the project."""
        self.process = project.start("serve", "--listen", "127.0.0.1:0", *options)
        self.log = project.folder / "farm.log"

        def address():
            assert self.process.poll() is None, self.log.read_text()
            return re.search(r"Serving (\S+)/\n", self.log.read_text())

        self.url = wait_until(address, "the pages to be served")[1]

    def get(self, path, headers=None, *, method="GET", tls=None):
        """The status, the body and the headers."""
        request = urllib.request.Request(self.url + path, headers=headers or {}, method=method)
        try:
            answer = urllib.request.urlopen(request, context=tls)
        except urllib.error.HTTPError as error:
            answer = error
        with answer:
            return answer.status, answer.read().decode(), answer.headers

    def text(self, path):
        status, body, _ = self.get(path)
        assert status == 200, body + self.log.read_text()
        return body


@contextlib.contextmanager
def chromium():
    debian.install("chromium", "fonts-dejavu-core")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE, timeout=0)
