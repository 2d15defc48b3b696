"""A WSGI application with about a millisecond of work to a request."""

import json
from collections.abc import Callable


def app(_: object, start_response: Callable[[str, list[tuple[str, str]]], object]) -> list[bytes]:
    rows = [{"id": number, "name": f"row {number}", "tags": list("abc")} for number in range(600)]
    body = json.dumps(sorted(rows, key=lambda row: str(row["name"]))).encode()
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
