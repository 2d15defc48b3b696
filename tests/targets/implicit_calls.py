"""Spins inside calls that the evaluator makes itself, with no function on the caller's stack."""

from common import say

is_warm = False


def leave_on_stack(*_):
    pass


class Made:
    def __init__(self):
        leave_on_stack(leave_on_stack, leave_on_stack)
        while is_warm:
            pass


class Holder:
    @property
    def value(self):
        leave_on_stack(leave_on_stack, leave_on_stack)
        return self[0]

    def __getitem__(self, _):
        leave_on_stack(*[leave_on_stack] * 12)
        return Made()


def use(holder):
    leave_on_stack(leave_on_stack, leave_on_stack)
    return holder.value


for _ in range(1000):
    use(Holder())
is_warm = True
say(["<module>", "use", "value", "__getitem__", "__init__"])
use(Holder())
