"""A plain HTTP client, and stand-ins on loopback for the sites that users have."""

import contextlib
import http.client
import http.server
import json
import threading
from dataclasses import dataclass
from urllib.parse import urlsplit


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        def refuse(constant):
            raise ValueError(f"{constant} is not JSON")

        return json.loads(self.body, parse_constant=refuse)

    @property
    def refusal(self):
        return self.status, self.json()["reason"]


def fetch(url, method="GET", body=None, at=None, timeout=120, **headers):
    """Sends one request exactly as written, to the URL's host or else `at`. If_Range stands for If-Range."""
    parts = urlsplit(url)
    headers = {name.replace("_", "-"): value for name, value in headers.items() if value is not None}
    with contextlib.closing(http.client.HTTPConnection(at or parts.netloc, timeout=timeout)) as connection:
        connection.request(method, url.removeprefix(f"{parts.scheme}://{parts.netloc}"), body, headers)
        response = connection.getresponse()
        return Answer(response.status, response.headers, response.read())


def post(url, body, **headers):
    return fetch(url, "POST", json.dumps(body), **{"Content_Type": "application/json", **headers})


def payload(entry):
    """The blob that an entry of a URL action locates."""
    if entry is None:
        return None
    if entry["whole"]:
        answer = fetch(entry["url"])
        assert (answer.status, entry["offset"], entry["length"]) == (200, 0, len(answer.body)), answer.body[:300]
        return answer.body
    if entry["length"] == 0:
        return b""
    answer = fetch(entry["url"], Range=f"bytes={entry['offset']}-{entry['offset'] + entry['length'] - 1}")
    assert answer.status == 206, answer.body[:300]
    return answer.body


@contextlib.contextmanager
def site(answer):
    """Serves answer(path, request body), which gives a content type and bytes. Yields the site's origin."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            content_type, body = answer(self.path, self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(200)
            self.send_header("Content-Type", content_type)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
