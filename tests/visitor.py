"""A person at the endpoint's page, and a reverse proxy to put between them."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from playwright.sync_api import expect

NGINX_502 = b"<html><head><title>502 Bad Gateway</title></head><body><h1>502 Bad Gateway</h1></body></html>"


class Visitor:
    def __init__(self, page, downloads, eventually):
        self.page, self.alert = page, page.get_by_role("alert")
        self._downloads, self._eventually = downloads, eventually

    def wait(self):
        expect(self.page.locator("body")).to_have_attribute("aria-busy", "false")

    def open(self, url):
        self.page.goto(str(url))
        self.wait()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).click()
        self.wait()

    def fill(self, **fields):
        for label, text in fields.items():
            self.page.get_by_label(label, exact=True).fill(str(text))

    def add(self, column, *ticked, **ends):
        """Add a condition, with these boxes ticked or these ends of a range."""
        self.page.get_by_label("Add a condition").select_option(label=column)
        self.press("Add")
        editor = self.page.get_by_role("group", name=column, exact=True)
        for value in ticked:
            editor.get_by_label(value, exact=True).check()
        for label, text in ends.items():
            editor.get_by_label(label, exact=True).fill(text)
        return editor

    def download(self, name):
        """The file that a button saves. Playwright has no event for that in Firefox, so the folder is watched."""
        earlier = self._saved()
        self.press(name)
        expect(self.alert).to_be_hidden()
        (file,) = self._eventually(lambda: self._saved() - earlier)
        return file.read_bytes()

    def _saved(self):
        whole = (each for each in self._downloads.glob("[!.]*") if each.suffix not in (".part", ".crdownload"))
        return {each for each in whole if each.stat().st_size}

    def listed(self, column):
        position = self.page.locator("th").all_text_contents().index(column) + 1
        return self.page.locator(f"td:nth-child({position})").all_text_contents()

    def chart(self, column):
        return self.page.locator("figure", has=self.page.get_by_title(column, exact=True))


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        self.close_connection = True
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        prefix, fault = self.server.prefix, self.server.fault
        if not self.path.startswith(prefix):
            return self.send_error(404)
        path = self.path.removeprefix(prefix)
        reply = self.server.client.request(self.command, path, content=body, headers=self.headers.items())
        status, kind, content = reply.status_code, reply.headers["Content-Type"], reply.content
        fault = fault if path in ("schema", "sample") else None
        if fault == "hang up":
            return None
        if fault in (200, 502):
            status, kind, content = fault, "text/html", NGINX_502
        self.send_response(status)
        self.send_header("Connection", "close")
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", len(content))
        self.end_headers()
        return self.wfile.write(content[: len(content) // 2] if fault == "cut" else content)

    do_GET = do_POST = forward

    def log_message(self, *_):
        pass


@contextmanager
def reverse_proxy(client, prefix):
    """Serve ``client``'s site at ``url``. A ``fault`` is "hang up", "cut", or the status of an HTML page."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Forwarder) as server:
        server.client, server.prefix, server.fault = client, prefix, None
        server.url = f"http://127.0.0.1:{server.server_port}{prefix}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
