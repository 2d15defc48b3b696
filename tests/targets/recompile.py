"""recompile.py SPINS: compiles, runs and frees code without end, so that addresses are reused.

Function N is in file N, spins on line N + 2, and is called by caller N.
"""

import itertools
import sys

from common import say

KINDS = 5
SPINS = int(sys.argv[1])

for number in range(KINDS):
    exec(f"def caller_{number}(function): function()")


def run(number):
    source = f"def spin_{number}():" + "\n" * (number + 1) + f"    for _ in range({SPINS}): pass\n"
    namespace = {}
    exec(compile(source, f"file_{number}.py", "exec"), namespace)
    globals()[f"caller_{number}"](namespace.pop(f"spin_{number}"))


say(KINDS)
for number in itertools.cycle(range(KINDS)):
    run(number)
