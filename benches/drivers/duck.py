"""DuckDB writing Parquet sorted by key.

It runs in DuckDB's own venv, called like the drivers of `peer.h`, with `checksum` in place of `get`.
With `convert` it makes the Parquet workloads.
"""

import os
import sys
import zlib
from pathlib import Path
from typing import Any

import duckdb

SOURCES = {
    ".tsv": """read_csv($text, delim = '\t', quote = '', escape = '', header = false, auto_detect = false,
                        columns = {key: 'VARCHAR', value: 'VARCHAR'})""",
    ".jsonl": """read_json($text, format = 'newline_delimited', columns = {
                    ts: 'BIGINT', event: 'VARCHAR', user: 'VARCHAR', path: 'VARCHAR', status: 'INTEGER',
                    ms: 'INTEGER', ip: 'VARCHAR', agent: 'VARCHAR', trace: 'VARCHAR', query: 'VARCHAR'})""",
}


def load(db: Any, file: Path, blobs: bool) -> None:
    value = "from_base64(value)" if blobs else "value"
    file.parent.mkdir(parents=True, exist_ok=True)
    copy = f"""COPY (SELECT key, {value} AS value FROM {SOURCES[".tsv"]} ORDER BY key)
               TO $file (FORMAT parquet, COMPRESSION {"uncompressed" if blobs else "lz4"})"""
    print(db.execute(copy, {"text": "/dev/stdin", "file": str(file)}).fetchone()[0])
    for path in (file, file.parent):
        os.fsync(os.open(path, os.O_RDONLY))


def checksum(db: Any, file: Path) -> None:
    """Prints the file's `Facts.dump_sum`. The load is spared from keeping a key's values in input order."""
    rows = db.execute("SELECT key, value FROM read_parquet(?)", [str(file)])
    total, previous = 0, ""
    while batch := rows.fetchmany(2048):
        for key, value in batch:
            if key < previous:
                sys.exit(f"{file} is not sorted")
            previous = key
            total += zlib.crc32(b"%s\t%s\n" % (key.encode(), value.encode() if type(value) is str else value))
    print(total)


def convert(db: Any, folder: Path) -> None:
    """Replaces each TSV or JSON Lines file by Parquet, as DuckDB writes it by default."""
    for text in sorted(folder.glob("part-*")):
        paths = {"text": str(text), "table": str(text.with_suffix(".parquet"))}
        db.execute(f"COPY (FROM {SOURCES[text.suffix]}) TO $table (FORMAT parquet)", paths)
        text.unlink()


def main() -> None:
    action, kind, folder, threads = sys.argv[1:]
    db = duckdb.connect(config={"threads": threads})
    file = Path(folder) / "data.parquet"
    if action == "load":
        load(db, file, kind == "blobs")
    elif action == "convert":
        convert(db, Path(folder))
    else:
        checksum(db, file)


if __name__ == "__main__":
    main()
