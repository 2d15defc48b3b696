"""Stand-ins for Pyroscope's POST /ingest and for Alloy's deltas, and enough of a pprof reader.

The server has the default limits of Pyroscope 2, and answers as it does. What Pyroscope would
refuse, discard without a word or count wrongly is a fault, which fails the test.
"""

import gzip
import json
import re
import ssl
import threading
import time
from collections import Counter, defaultdict, namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

Upload = namedtuple("Upload", "path service labels start end headers profile arrived status")
Profile = namedtuple("Profile", "types samples leaves label_names strings date seconds size")
# The innermost frame comes first.
Sample = namedtuple("Sample", "functions addresses labels values")
PARAMETERS = {"name", "from", "until", "format", "spyName"}

SIZE_MAX = 4 << 20
SAMPLES_MAX = 16_000
BYTES_PER_SECOND, BURST = 4 << 20, 2 << 20
SECONDS_PAST_MAX, SECONDS_AHEAD_MAX = 3600, 600
LABELS_MAX, LABEL_NAME_MAX, LABEL_VALUE_MAX = 30, 1024, 2048
SERIES_MAX = 5000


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


def numbered(messages):
    """Parca takes only ids that count up from 1."""
    table = {sum(each[1]): each for each in map(fields, messages)}
    assert list(table) == list(range(1, len(messages) + 1))
    return table


def by_leaf(types, samples):
    leaves = {name: Counter() for name in types}
    for sample in samples:
        for name, value in zip(types, sample.values, strict=True):
            leaves[name][sample.functions[0]] += value
    return leaves


def read_pprof(body):
    """`leaves` has, for each type of sample, the totals by innermost function."""
    data = gzip.decompress(body)
    top = fields(data)
    strings = [bytes(each).decode() for each in top[6]]
    assert strings[0] == ""
    assert top[11], "Pyroscope needs a type of period"
    types = [strings[fields(each)[1][0]] for each in top[1]]
    functions, locations = numbered(top[5]), numbered(top[4])
    names = {
        number: strings[functions[fields(each[4][0])[1][0]][2][0]]
        for number, each in locations.items()
    }
    samples = []
    for sample in map(fields, top[2]):
        stack = [number for number, _ in varints(sample[1][0])]
        values = [value for value, _ in varints(sample[2][0])]
        assert max(values) < 2**63, "Pyroscope discards a sample with a negative value"
        samples.append(
            Sample(
                tuple(names[number] for number in stack),
                tuple(sum(locations[number][3]) for number in stack),
                tuple(
                    (strings[each[1][0]], strings[sum(each[2])]) for each in map(fields, sample[3])
                ),
                values,
            )
        )
    return Profile(
        types=types,
        samples=samples,
        leaves=by_leaf(types, samples),
        label_names={name for sample in samples for name, _ in sample.labels},
        strings=strings,
        date=sum(top[9]) / 1e9,
        seconds=sum(top[10]) / 1e9,
        size=len(data),
    )


class Alloy:
    """What pyroscope.scrape makes of each memory profile. It knows a stack by its addresses."""

    def __init__(self):
        self.allocated = Counter()

    def delta(self, profile):
        assert profile.types == ["alloc_space", "inuse_space"]
        alike = defaultdict(list)
        for sample in profile.samples:
            alike[sample.addresses, sample.labels].append(sample)
        samples = []
        for key, group in alike.items():
            allocated, held = map(sum, zip(*(each.values for each in group), strict=True))
            assert allocated >= self.allocated[key], "Pyroscope would discard this sample"
            samples.append(group[0]._replace(values=[allocated - self.allocated[key], held]))
            self.allocated[key] = allocated
        return by_leaf(profile.types, samples)


class RefusalError(Exception):
    """Its arguments are a status, and the server's message."""


def require(condition, message, status=422):
    if not condition:
        code = "resource_exhausted" if status == 429 else "invalid_argument"
        raise RefusalError(status, f"{code}: {message}")


def failure(status, message):
    """An answer for a profile that could not be stored."""
    text = f"pushing IngestInput-pprof failed push series with index 0 and id  failed: {message}"
    body = json.dumps({"code": "unknown", "message": text}, separators=",:")
    return status, {"Content-Type": "application/json"}, body.encode() + b"\n"


def read_upload(request):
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
    start, end = int(query["from"]), int(query["until"])
    assert start < end
    profile = read_pprof(body)
    return Upload(url.path, service, labels, start, end, request.headers, profile, time.time(), 200)


def series_of(upload):
    """Each set of labels that a sample has is a series of its own."""
    common = [
        ("__name__", upload.profile.types[-1]),
        ("__delta__", "false"),
        ("pyroscope_spy", "memspy"),
        ("service_name", upload.service),
        *upload.labels.items(),
    ]
    return {(*common, *sample.labels) for sample in upload.profile.samples}


class Tenant:
    def __init__(self):
        self.allowance, self.counted_at = BURST, 0
        self.dates = defaultdict(set)

    def admit(self, upload):
        profile, now = upload.profile, upload.arrived
        require(profile.size <= SIZE_MAX, "too large when decompressed")
        self.allowance = min(self.allowance + (now - self.counted_at) * BYTES_PER_SECOND, BURST)
        self.counted_at = now
        require(profile.size <= self.allowance, "push rate limit exceeded", 429)
        self.allowance -= profile.size
        # The date that counts is the profile's own, and not the request's.
        require(-SECONDS_PAST_MAX < profile.date - now < SECONDS_AHEAD_MAX, "outside the window")
        require(len(profile.samples) <= SAMPLES_MAX, "too many samples")
        assert all(any(sample.values) for sample in profile.samples), "zeros count as samples"
        require(not any("-" in name for name in profile.types), "a - in a sample type")
        for labels in series_of(upload):
            require(len(dict(labels)) == len(labels) <= LABELS_MAX, "repeated or too many labels")
            for name, value in labels:
                require(len(name) <= LABEL_NAME_MAX, "a label's name is too long")
                require(len(value.encode()) <= LABEL_VALUE_MAX, "a label's value is too long")

    def store(self, upload):
        millisecond = int(upload.profile.date * 1000)
        for series in series_of(upload):
            assert millisecond not in self.dates[series], "a query would take it for a replica"
            self.dates[series].add(millisecond)
        require(len(self.dates) <= SERIES_MAX, "too many series", 429)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def receive(self):
        self.upload = read_upload(self)
        tenant = self.server.tenants[self.headers["X-Scope-OrgID"]]
        tenant.admit(self.upload)
        answer = self.server.answer(self)
        if answer[0] == 200:
            tenant.store(self.upload)
        self.server.uploads.append(self.upload._replace(status=answer[0]))
        return answer

    def do_POST(self):
        try:
            status, headers, text = self.receive()
        except Exception as fault:
            self.server.faults.append(fault)
            is_refusal = isinstance(fault, RefusalError)
            status, headers, text = failure(*fault.args) if is_refusal else (400, {}, b"")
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
        self.tenants = defaultdict(Tenant)
        self.answer_with(200)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def answer_with(self, status, headers=(), text=b""):
        self.answer = lambda _: (status, dict(headers), text)

    def taken(self):
        """In the order of their dates."""
        assert self.faults == []
        taken = [each for each in self.uploads if each.status == 200]
        return sorted(taken, key=lambda each: each.profile.date)

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()
