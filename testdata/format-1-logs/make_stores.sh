#!/usr/bin/env bash
# Made all other files here with the `blobpack` on PATH. See README.md.
set -euo pipefail
cd "$(dirname "$0")"
[ ! -e store ] || { echo "store/ is there already, and must stay as version 0.1.0 wrote it" >&2; exit 1; }
mount -t tmpfs tmpfs /mnt
mkdir /mnt/logs

# Adds the lines from $2 to $3 to the log $1.
log() { for n in $(seq "$2" "$3"); do printf 'k%d\tline %d of the logs\n' $((n % 5)) "$n"; done >> "/mnt/logs/$1"; }
pack() { blobpack -s "${1:-store}" pack "${2:-/mnt/logs}" --on-change append --buckets 2 --reducers 1; }

log app.log 0 19; log web.log 100 119; log old.log 200 219; log quiet.log 300 300
pack
blobpack -s backup merge store
log app.log 20 29
pack
blobpack -s store rm k1
blobpack -s store rm k2 --forever
blobpack -s store rm --input /mnt/logs/old.log
mv /mnt/logs/old.log /mnt/old.log
log app.log 30 39; log web.log 120 129
mv /mnt/logs/web.log /mnt/logs/web.log.1; gzip /mnt/logs/web.log.1
log web.log 130 149
pack
mv /mnt/old.log /mnt/logs/old.log
log merged.log 400 419
pack /mnt/other /mnt/logs/merged.log
blobpack -s store merge /mnt/other

blobpack -s store dump | sort > expected.tsv
tar -C /mnt --format posix --owner 0 --group 0 -czf logs.tar.gz logs
rm store/lock backup/lock
