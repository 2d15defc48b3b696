"""A strict stand-in for Pyroscope's POST /ingest, on loopback, and enough of a pprof reader."""

import gzip
import re
import ssl
import threading
import time
from collections import Counter, defaultdict, namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

Upload = namedtuple("Upload", "path service labels start end headers profile arrived status")
Profile = namedtuple("Profile", "types leaves label_names strings seconds")
PARAMETERS = {"name", "from", "until", "format", "spyName"}


def varints(data):
    value = shift = 0
    for size, byte in enumerate(data, 1):
        value, shift = value | (byte & 127) << shift, shift + 7
        if byte < 128:
            yield value, size
            value = shift = 0


def fields(data):
    found, data = defaultdict(list), memoryview(data)
    while data:
        numbers = varints(data)
        (key, _), (value, end) = next(numbers), next(numbers)
        assert key & 7 in (0, 2)
        found[key >> 3].append(data[end : end + value] if key & 7 else value)
        data = data[end + (value if key & 7 else 0) :]
    return found


def read_pprof(body):
    """`leaves` has, for each type of sample, the totals by innermost function."""
    top = fields(gzip.decompress(body))
    strings = [bytes(each).decode() for each in top[6]]
    assert strings[0] == ""
    assert top[11], "Pyroscope needs a type of period"
    types = [strings[fields(each)[1][0]] for each in top[1]]
    functions = {each[1][0]: strings[each[2][0]] for each in map(fields, top[5])}
    places = {each[1][0]: functions[fields(each[4][0])[1][0]] for each in map(fields, top[4])}
    leaves, label_names = {name: Counter() for name in types}, set()
    for sample in map(fields, top[2]):
        stack = [places[number] for number, _ in varints(sample[1][0])]
        for name, (value, _) in zip(types, varints(sample[2][0]), strict=True):
            assert value < 2**63
            leaves[name][stack[0]] += value
        label_names.update(strings[fields(label)[1][0]] for label in sample[3])
    return Profile(types, leaves, label_names, strings, sum(top[10]) / 1e9)


def read_upload(request, status):
    url = urlsplit(request.path)
    pairs = parse_qsl(url.query, strict_parsing=True)
    query = dict(pairs)
    body = request.rfile.read(int(request.headers["Content-Length"]))
    assert url.path.endswith("/ingest")
    assert (sorted(name for name, _ in pairs), query["format"]) == (sorted(PARAMETERS), "pprof")
    assert not request.headers["Content-Type"].startswith(("multipart", "application/x-www"))
    service, inner = re.fullmatch(r"([\w./-]+)\{([^{}]*)\}", query["name"], re.ASCII).groups()
    labels = dict(each.split("=", 1) for each in inner.split(",") if inner)
    assert all(re.fullmatch(r"(?!__)[A-Za-z_][\w.]*", name, re.ASCII) for name in labels)
    start, end, now = int(query["from"]), int(query["until"]), time.time()
    assert now - 3600 < start < end < now + 600
    return Upload(
        url.path, service, labels, start, end, request.headers, read_pprof(body), now, status
    )


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        status, headers, text = self.server.answer(self)
        try:
            self.server.uploads.append(read_upload(self, status))
        except Exception as fault:
            self.server.faults.append(fault)
            status = 400
        if not status:
            self.server.closing.wait()
            return
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(text)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass


class Pyroscope(ThreadingHTTPServer):
    """`answer` gives a status, headers and a body. With the status 0 it never answers."""

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        self.uploads, self.faults, self.closing = [], [], threading.Event()
        self.answer_with(200)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def answer_with(self, status, headers=(), text=b""):
        self.answer = lambda _: (status, dict(headers), text)

    def taken(self):
        assert self.faults == []
        return [each for each in self.uploads if each.status == 200]

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()
