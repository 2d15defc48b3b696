"""An attribute is replaced with a longer string.

Cause: holder __main__.JOB.transcript
"""

from load import repeat


class Job:
    def __init__(self):
        self.transcript = ""

    def note(self, text):
        self.transcript += text  # CAUSE


JOB = Job()
repeat(lambda number: JOB.note(f"step {number} is done\n" * 1500), 20)
