#!/usr/bin/env bash
# Made store/ with the `blobpack` on PATH, and expected.jsonl.gz without it. See README.md.
set -euo pipefail
cd "$(dirname "$0")"
[ ! -e store ] || { echo "store/ is there already, and must stay as version 0.2.0 wrote it" >&2; exit 1; }
export BLOBPACK_STORE=store

first() {
    seq 0 5999 | awk '{ printf "{\"key\":\"k%d\",\"value\":\"%d\"}\n", $1, $1 % 7 }'
    seq 0 9999 | awk '{ printf "{\"key\":\"hot\",\"label\":\"l%d\",\"value\":\"%d\"}\n", $1 % 2, $1 % 11 }'
    printf '{"key":"chunked","label":"bin","value_base64":"%s"}\n' "$(head -c 600000 /dev/zero | base64 -w 0)"
}
log() { for night in $(seq "$1"); do printf 'k1\tnight %d\nremoved\tnight %d\n' "$night" "$night"; done; }

first | blobpack pack --from dump --name first --buckets 2 --reducers 2
blobpack compact --block-size 4K
blobpack rm banned --forever --ignore-missing
for nights in 1 2 3 4; do log $nights | blobpack pack --name log --compress lz4; done
{ log 4; printf 'k1\tunen'; } | blobpack pack --name log
# Too low a limit on file sizes lets the commit through, and stops the rewrite.
(ulimit -f 4; blobpack rm removed) || [ $? = 3 ]
rm store/lock

{ first; printf '{"key":"k1","value":"%s"}\n' night\ {1..4} unen; } | gzip -9n > expected.jsonl.gz
