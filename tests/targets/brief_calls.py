"""brief_calls.py [deep]: calls that take far less time than a read of the stack.

It alternates between two chains of them, or with `deep` goes up and down a tree, partly through C.
"""

import ast
import copy
import sys

from common import say


def a3():
    pass


def a2():
    a3()


def a1():
    a2()


def b3():
    pass


def b2():
    b3()


def b1():
    b2()


def alternate():
    while True:
        a1()
        b1()


say([["<module>", "alternate", f"{family}1", f"{family}2", f"{family}3"] for family in "ab"])
if "deep" in sys.argv:
    tree = ast.parse("f(a + b[c], -d, " * 20 + ")" * 20)
    while True:
        ast.dump(copy.deepcopy(tree))
alternate()
