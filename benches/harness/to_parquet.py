"""Replaces each TSV or JSON Lines file under a folder by Parquet, as DuckDB writes it by default.

It runs in DuckDB's own venv.
"""

import importlib
import sys
from pathlib import Path

SOURCES = {
    ".tsv": """read_csv($text, delim = '\t', quote = '', escape = '', header = false, auto_detect = false,
                        columns = {key: 'VARCHAR', value: 'VARCHAR'})""",
    ".jsonl": """read_json($text, format = 'newline_delimited', columns = {
                    ts: 'BIGINT', event: 'VARCHAR', user: 'VARCHAR', path: 'VARCHAR', status: 'INTEGER',
                    ms: 'INTEGER', ip: 'VARCHAR', agent: 'VARCHAR', trace: 'VARCHAR', query: 'VARCHAR'})""",
}


def main() -> None:
    db = importlib.import_module("duckdb").connect()
    for text in sorted(Path(sys.argv[1]).rglob("part-*")):
        paths = {"text": str(text), "table": str(text.with_suffix(".parquet"))}
        db.execute(f"COPY (FROM {SOURCES[text.suffix]}) TO $table (FORMAT parquet)", paths)
        text.unlink()


if __name__ == "__main__":
    main()
