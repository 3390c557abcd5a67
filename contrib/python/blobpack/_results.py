"""What calls return."""

from __future__ import annotations

from typing import Any, NamedTuple


class Value(NamedTuple):
    """A value and its label, if it has one."""

    label: str | None
    data: bytes


class InputCounts(NamedTuple):
    """What became of a pack's inputs."""

    packed: int = 0
    unchanged: int = 0
    skipped: int = 0
    salvaged: int = 0


class Report(NamedTuple):
    """What a pack has committed, as `blobpack pack --json` prints it."""

    records: int = 0
    bad_records: int = 0
    banned_records: int = 0
    value_bytes: int = 0
    inputs: InputCounts = InputCounts()
    seconds: float = 0.0
    is_incomplete: bool = False
    """Whether something was left out that no limit allows for, so that the command's status would be 3."""


def report_of(printed: dict[str, Any], is_incomplete: bool) -> Report:
    return Report(**{**printed, "inputs": InputCounts(**printed["inputs"])}, is_incomplete=is_incomplete)
