"""Writes logs/: a day of invented web events, one gzip file an hour, two of them corrupt."""

import gzip
import json
import random
from pathlib import Path

PAGES = ["/", "/search", "/cart", "/checkout", "/account", "/help"]
EVENTS_AN_HOUR = 50
USERS = 300


def hour_of_events(hour: int, chance: random.Random) -> bytes:
    events = (
        {
            "time": f"2027-01-01T{hour:02}:{minute:02}Z",
            "user": {"id": f"u-{chance.randrange(USERS)}"},
            "path": chance.choice(PAGES),
        }
        for minute in sorted(chance.choices(range(60), k=EVENTS_AN_HOUR))
    )
    return "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events).encode()


def main() -> None:
    chance = random.Random(1)
    files = [bytearray(gzip.compress(hour_of_events(hour, chance), mtime=0)) for hour in range(24)]
    # An upload that stopped half way.
    del files[7][len(files[7]) // 2 :]
    # A flipped bit in the checksum: every line reads well, and only the end tells.
    files[19][-8] ^= 1

    logs = Path(__file__).parent / "logs"
    logs.mkdir(exist_ok=True)
    for hour, content in enumerate(files):
        (logs / f"hour-{hour:02}.jsonl.gz").write_bytes(content)


if __name__ == "__main__":
    main()
