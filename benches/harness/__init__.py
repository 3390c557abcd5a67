"""What the benchmark scripts share."""

import sys


class BenchError(Exception):
    """Something is missing, failed or answered wrongly. The text says what."""


def say(text: str) -> None:
    """Reports progress, away from the table on stdout."""
    print(text, file=sys.stderr, flush=True)
