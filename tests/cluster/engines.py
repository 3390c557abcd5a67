"""The checks that Spark and MapReduce both have to pass."""

import json
import os
import re
import shlex
import signal
import threading
from pathlib import Path

from servers import wait_until
from support import (
    BINARY,
    blobpack,
    dump,
    finish,
    ledger,
    mixed_inputs,
    report,
    start,
    upload,
    without_time,
    write_folder,
)

LAYOUT = ["--buckets", "4", "--reducers", "2"]
KILLED, STALLED = 0, 1
PHASES = ["map", "reduce"]
RECEIPT = rb"jobs/([\w-]+)/(map|reduce)-(\d+)\.json"

# Stands in for blobpack. The first attempts at two maps and two reduces reach the store through the proxy,
# and later ones wait until the saboteur has struck, so that they cannot win too soon.
WRAPPER = """#!/bin/sh
for task in map-{killed} map-{stalled} reduce-{killed} reduce-{stalled}; do
    case " $* " in *" job ${{task%-*}} "*" ${{task#*-}} --attempt "*) ;; *) continue ;; esac
    if mkdir {folder}/$task 2>/dev/null; then
        echo $$ >{folder}/$task/pid
        for word; do
            shift
            case $word in --store=*) word=--store={store} ;; esac
            set -- "$@" "$word"
        done
        exec env {settings} {binary} "$@"
    fi
    until [ -e {folder}/$task/struck ]; do sleep 0.1; done
done
exec {binary} "$@"
"""


class Saboteur:
    """In each phase, kills one task and stalls another, each while its receipt is on the way.

    The engine sees no failure in the stalled one, so only a speculative attempt can overtake it. The
    engine then has to end the stalled process.
    """

    def __init__(self, service, folder):
        self.service, self.folder = service, folder
        self.job = None
        self.overtaken = {phase: threading.Event() for phase in PHASES}
        self.program = folder / "blobpack"
        self.program.write_text(
            WRAPPER.format(
                killed=KILLED,
                stalled=STALLED,
                folder=shlex.quote(str(folder)),
                store=shlex.quote(service.url("store", proxied=True)),
                settings=shlex.join(f"{name}={value}" for name, value in service.proxy_settings.items()),
                binary=shlex.quote(BINARY),
            )
        )
        self.program.chmod(0o755)
        service.names.meddle = self.meddle

    def meddle(self, exchange):
        receipts = re.findall(RECEIPT, exchange.request)
        if not (receipts and self.service.is_create_if_absent(exchange.request)):
            return
        self.job, phase, task = receipts[0][0].decode(), receipts[0][1].decode(), int(receipts[0][2])
        folder = self.folder / f"{phase}-{task}"
        (folder / "struck").touch()
        process = int((folder / "pid").read_text())
        exchange.reply = b""
        if task == KILLED:
            os.kill(process, signal.SIGKILL)
        else:
            wait_until(lambda: not Path(f"/proc/{process}").exists(), "the stalled attempt to be ended")
            self.overtaken[phase].set()

    def tasks(self, phase):
        return report(self.service.url("store"), "job", "status", self.job)[f"{phase}s"]


def result_of(driver):
    """spark-submit joins the driver's stderr to its stdout."""
    [line] = [line for line in driver.stdout.splitlines() if line.startswith(b"{")]
    return without_time(json.loads(line))


def check_a_troubled_pack(driver, service, folder, env=None):
    files = mixed_inputs()
    local_inputs, inputs = write_folder(folder / "inputs", files), upload(service, "inputs", files)
    expected = report(folder / "store", "pack", local_inputs, *LAYOUT, status=3)
    store = service.url("store")

    saboteur = Saboteur(service, folder)
    command = [
        *driver,
        "--blobpack",
        saboteur.program,
        "-s",
        store,
        inputs,
        *LAYOUT,
        "--tasks",
        "4",
        "--json",
    ]
    done = finish(start(*command, env=env), 3)

    assert result_of(done) == without_time(expected)
    assert "part-1-cut.tsv.gz" in done.stderr + done.stdout.decode()
    assert dump(store) == dump(folder / "store")
    assert ledger(store, inputs) == ledger(folder / "store", local_inputs)
    blobpack(store, "verify")

    for phase in PHASES:
        assert saboteur.overtaken[phase].wait(30)
        for task in (KILLED, STALLED):
            states = [attempt["state"] for attempt in saboteur.tasks(phase)[task]["attempts"]]
            assert states.count("won") == 1 < len(states)

    again = result_of(finish(start(*command, env=env)))
    assert (again["records"], again["inputs"]["packed"]) == (0, 0)
