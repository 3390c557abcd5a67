"""DuckDB writing Parquet sorted by key.

It runs in DuckDB's own venv, called like the drivers of `native/peer.h`, with `checksum` in place of `get`.
"""

import importlib
import os
import sys
import zlib
from pathlib import Path
from typing import Any


def load(db: Any, file: Path, blobs: bool) -> None:
    value = "from_base64(value)" if blobs else "value"
    file.parent.mkdir(parents=True, exist_ok=True)
    copy = f"""
        COPY (
            SELECT key, {value} AS value
            FROM read_csv('/dev/stdin', delim = '\t', quote = '', escape = '', header = false,
                          auto_detect = false, columns = {{key: 'VARCHAR', value: 'VARCHAR'}})
            ORDER BY key
        ) TO $file (FORMAT parquet, COMPRESSION {"uncompressed" if blobs else "lz4"})"""
    print(db.execute(copy, {"file": str(file)}).fetchone()[0])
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


def main() -> None:
    action, kind, folder, threads = sys.argv[1:]
    db = importlib.import_module("duckdb").connect(config={"threads": threads})
    file = Path(folder) / "data.parquet"
    if action == "load":
        load(db, file, kind == "blobs")
    else:
        checksum(db, file)


if __name__ == "__main__":
    main()
