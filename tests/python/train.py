"""Runs the manual's data sets in PyTorch's DataLoader, and prints each start method that passes."""

import subprocess
import sys

from loader import Samples, Stream
from torch.utils.data import DataLoader

import blobpack

COUNT = 200


def image(number):
    return bytes([number]) * 3000


def numbers_from(loader):
    numbers = []
    for images, classes in loader:
        for pixels, number in zip(images.tolist(), classes.tolist()):
            assert bytes(pixels) == image(number)
            numbers.append(number)
    return numbers


def main(location):
    with blobpack.Writer(location, buckets=8) as writer:
        for number in range(COUNT):
            writer.add(f"photo-{number}", image(number), label="img")
            writer.add(f"photo-{number}", str(number), label="cls")
    samples, streams = Samples(location), [Stream(location, rank, 2) for rank in range(2)]
    assert samples[0][0].shape == (3000,)

    # A worker that opened the newest commit would find a third value under each key.
    with blobpack.Writer(location) as writer:
        for number in range(COUNT):
            writer.add(f"photo-{number}", b"later")
    subprocess.run([sys.executable, "-m", "blobpack", "-qs", location, "compact"], check=True)

    for method in ["fork", "spawn"]:
        workers = {"batch_size": 32, "num_workers": 2, "multiprocessing_context": method, "timeout": 120}
        shuffled = DataLoader(samples, shuffle=True, persistent_workers=True, **workers)
        first, second = numbers_from(shuffled), numbers_from(shuffled)
        assert first != second and sorted(first) == sorted(second) == list(range(COUNT))
        # Spawning is slow, so there one rank's workers stand for both.
        rest = workers if method == "fork" else {**workers, "multiprocessing_context": "fork"}
        streamed = numbers_from(DataLoader(streams[0], **workers)) + numbers_from(
            DataLoader(streams[1], **rest)
        )
        assert sorted(streamed) == list(range(COUNT))
        print(method)


if __name__ == "__main__":
    main(sys.argv[1])
