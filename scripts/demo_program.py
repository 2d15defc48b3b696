"""Three seconds of work with one needlessly slow function, for scripts/demo to find."""

import json
import time


def make_orders(count: int) -> str:
    return json.dumps([{"customer": f"c{n * 7919 % 1500}", "total": n % 97} for n in range(count)])


def distinct_customers(customers: list[str]) -> list[str]:
    seen: list[str] = []
    for customer in customers:
        if customer not in seen:
            seen.append(customer)
    return seen


def handle_request() -> int:
    orders = json.loads(make_orders(3000))
    return len(distinct_customers([order["customer"] for order in orders]))


if __name__ == "__main__":
    end = time.monotonic() + 3
    while time.monotonic() < end:
        handle_request()
