"""What local and remote stores both have to pass. tests/cluster uses this too."""

import multiprocessing
import pickle
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import blobpack

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
COMMAND = Path(sys.executable).with_name("blobpack")


def command(location, *arguments, status=0):
    """Runs the `blobpack` that the wheel has installed."""
    done = subprocess.run([COMMAND, "-s", location, *arguments], capture_output=True, timeout=120)
    assert done.returncode == status, done.stderr
    return done


def example(name):
    """The code that the manual shows under this name."""
    [code] = re.findall(
        f"(?s)```python\n(# {re.escape(name)}\n.*?)```", (ROOT / "docs/python.md").read_text()
    )
    return code


def write(location, records, **options):
    with blobpack.Writer(location, **options) as writer:
        for record in records:
            writer.add(*record)


def send_contents(store, keys, pipe):
    pipe.send(({key: store[key] for key in keys}, store.get_many(keys), dict(store.items()), len(store)))


def check_copies_read_the_parents_commit(location, method):
    old = {b"key-%d" % number: [b"old %d" % number] for number in range(40)}
    write(location, ((key, value) for key, [value] in old.items()), buckets=2)
    store = blobpack.Store(location)
    keys = store.keys()
    write(location, [("key-1", "new"), ("other", "new")])
    command(location, "compact")
    wanted = (old, [old[key] for key in keys], old, len(old))

    # The parent's threads are in the middle of lookups as the children start.
    is_done = False

    def keep_reading():
        while not is_done:
            assert store.get_many(keys) == wanted[1]
            assert store["key-1"] == [b"old 1"]

    context = multiprocessing.get_context(method)
    with ThreadPoolExecutor(2) as pool:
        readers = [pool.submit(keep_reading) for _ in range(2)]
        try:
            for _ in range(4 if method == "fork" else 1):
                receiving, sending = context.Pipe(duplex=False)
                child = context.Process(target=send_contents, args=(store, keys, sending), daemon=True)
                child.start()
                sending.close()
                assert receiving.poll(120), "the child hangs"
                assert receiving.recv() == wanted
                child.join()
                assert child.exitcode == 0
        finally:
            is_done = True
        for reader in readers:
            reader.result()

    copy = pickle.loads(pickle.dumps(store))
    assert (copy.refresh(), copy.refresh()) == (True, False)
    assert (store["key-1"], copy["key-1"]) == ([b"old 1"], [b"old 1", b"new"])


def check_the_data_loader(python, location, folder):
    """`python` has PyTorch."""
    (folder / "loader.py").write_text(example("loader.py"))
    (folder / "train.py").write_text((HERE / "train.py").read_text())
    done = subprocess.run([python, "train.py", location], cwd=folder, capture_output=True, timeout=300)
    assert done.stdout.split() == [b"fork", b"spawn"], done.stderr.decode()


def check_ctrl_c_ends(call, wait=lambda: None, setup=""):
    """Interrupts `call`, which would never end by itself, once `wait` returns and it is under way.

    The line that says so comes from another thread, which could not print it if the call held the GIL.
    """
    code = f"""
import blobpack, sys, threading
{setup}
sys.setswitchinterval(1000)
begun = threading.Event()
threading.Thread(target=lambda: begun.wait() and print("under way", flush=True)).start()
try:
    begun.set()
    {call}
except KeyboardInterrupt:
    print("interrupted")
"""
    with subprocess.Popen(
        [sys.executable, "-c", code],
        stdout=subprocess.PIPE,
        # A test run in the background would pass on that it ignores Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            assert process.stdout.readline() == b"under way\n"
            wait()
            process.send_signal(signal.SIGINT)
            assert (process.wait(40), process.stdout.read()) == (0, b"interrupted\n")
        finally:
            process.kill()
