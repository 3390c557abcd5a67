"""Packing files, in this process."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, Union

from blobpack import _native
from blobpack._results import Report, report_of

Location = Union[str, bytes, os.PathLike[str]]


def pack(inputs: Location | Iterable[Location], store: Location, **options: Any) -> Report:
    """Adds the records of files, folders or URLs to a store in one commit, as `blobpack pack` does.

    The options are the command's: `key="user.id"` is `--key user.id`, `salvage=True` is `--salvage`,
    `from_="csv"` is `--from csv`, and a list repeats an option. What is left out is counted in the
    report, and named in a warning of the logger `blobpack`.
    """
    import json  # Here, so that the command starts sooner.

    printed, is_incomplete = _native.pack(os.fsdecode(store), pack_arguments(inputs, options))
    return report_of(json.loads(printed), is_incomplete)


def pack_arguments(inputs: Location | Iterable[Location], options: dict[str, Any]) -> list[str]:
    each = [inputs] if isinstance(inputs, (str, bytes, os.PathLike)) else inputs
    paths = [os.fsdecode(path) for path in each]
    # The command would wait for its stdin.
    if not (paths or options.get("files_from") or options.get("exec")):
        raise ValueError("there are no inputs to pack")
    return [*_native.words(options), "--", *paths]
