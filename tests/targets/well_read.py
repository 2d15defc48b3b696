"""A healthy program that imports much of the standard library, and whatever it is given."""

import contextlib
import importlib
import sys
import warnings

from common import listen, say

MODULES = """
abc argparse array ast asyncio base64 bisect bz2 calendar cmath codecs collections
concurrent.futures configparser contextvars copy cProfile csv ctypes curses dataclasses datetime dbm
decimal difflib dis doctest email.message email.parser enum fractions functools gettext glob gzip
hashlib heapq hmac html.parser http.client http.server imaplib inspect io ipaddress itertools json
locale logging.handlers lzma mailbox math mimetypes mmap multiprocessing.pool operator pathlib pdb
pickle pprint pydoc queue random re readline select selectors shelve shutil signal smtplib socket
sqlite3 ssl statistics string struct subprocess tarfile tempfile textwrap tokenize tomllib traceback
tracemalloc typing unicodedata unittest.mock urllib.request uuid weakref xml.dom.minidom
xml.etree.ElementTree xml.parsers.expat xmlrpc.client zipfile zlib zoneinfo
"""

warnings.simplefilter("ignore")
loaded = {}
for name in MODULES.split():
    with contextlib.suppress(ImportError):
        loaded[name] = importlib.import_module(name)
for name in sys.argv[1:]:
    loaded[name] = importlib.import_module(name)


async def gather_some():
    await loaded["asyncio"].gather(*(loaded["asyncio"].sleep(0) for _ in range(50)))


def work():
    """Returns what a program would keep of it."""
    database = loaded["sqlite3"].connect(":memory:")
    database.create_function("twice", 1, lambda n: 2 * n)
    parser = loaded["xml.parsers.expat"].ParserCreate()
    parser.StartElementHandler = lambda *_: parser
    cached = loaded["functools"].lru_cache(500)(lambda n: [n])
    variable = loaded["contextvars"].ContextVar("variable")
    variable.set([cached(n) for n in range(1000)])
    loaded["asyncio"].run(gather_some())
    for _ in range(30):
        loaded["ctypes"].CDLL(None).getpid()
    kept = [
        database,
        database.execute("select twice(21)").fetchall(),
        parser,
        cached,
        loaded["xml.etree.ElementTree"].fromstring("<a>" + "<b c='d'>text</b>tail" * 2000 + "</a>"),
        [loaded["decimal"].Decimal(n) / 7 for n in range(2000)],
        [loaded["re"].compile(f"a(?P<b>{n})").match(f"a{n}") for n in range(100)],
        [loaded["io"].StringIO("line\n" * n) for n in range(100)],
        [loaded["pathlib"].Path().stat() for _ in range(2000)],
        loaded["itertools"].tee(iter([[n] for n in range(2000)])),
        loaded["ssl"].create_default_context(),
        loaded["pickle"].loads(loaded["pickle"].dumps([{"n": n} for n in range(2000)])),
    ]
    if "numpy" in loaded:
        numpy = loaded["numpy"]
        kept += [numpy.array([[n] for n in range(2000)] + [None], dtype=object)]
        kept += [numpy.linalg.inv(numpy.eye(20))[1:], numpy.random.default_rng(), numpy.arange(1e6)]
    return kept


held = []
while True:
    held.append(work())
    say(len(loaded))
    listen()
