#!/usr/bin/env bash
# Made store/ at the empty s3:// URL in $1 with the `blobpack` on PATH, and expected.jsonl.gz without it.
set -euo pipefail
cd "$(dirname "$0")"
[ ! -e store ] || { echo "store/ is there already, and must stay as version 0.2.0 wrote it" >&2; exit 1; }
export BLOBPACK_STORE=$1 BLOBPACK_GRACE_SECONDS=0

# Short values that have nothing in common with their keys are stored as columns.
records() {
    seq "$1" "$2" | awk '{ printf "{\"key\":\"k%d\",\"value\":\"", $1 * 7919 % 100003
        for (n = $1 * 104729 % 1000003; n > 0; n = int(n / 8)) printf "%c", 97 + n % 8
        print "\"}" }'
}
night() { records "$1" "$2"; printf '{"key":"%s","value":"night %d"}\n' k7919 "$1" removed "$1"; }

night 1 6000 | blobpack pack --from dump --name first --buckets 4 --reducers 2
night 6001 6400 | blobpack pack --from dump --name second
night 6401 6440 | blobpack pack --from dump --name third
blobpack rm removed
aws s3 sync --quiet --exclude lock "$1" store

{ night 1 6000; night 6001 6400; night 6401 6440; } | grep -v removed | gzip -9n > expected.jsonl.gz
