"""Spins in a function whose name is too wide for a terminal."""

from common import say

NAME = "计算" * 30 + "é"
exec(compile(f"def {NAME}():\n    while True: pass", "wide.py", "exec"))
say()
globals()[NAME]()
