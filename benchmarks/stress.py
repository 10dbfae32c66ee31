"""python -m benchmarks.stress: writers on overlapping images, a reader and compactions, killed at random.

A writer logs the images of each commit once it has returned. The reader asks for logged images all the
time, and every vector follows from its image's number, so a lost or wrong row shows at once.
"""

import argparse
import hashlib
import logging
import multiprocessing
import random
import signal
import sys
import tempfile
import threading
import time
from itertools import count
from pathlib import Path

import numpy as np
from tqdm import tqdm

from featurestore.specs import Spec
from featurestore.storage.store import Store
from featurestore.upkeep.compact import compact
from featurestore.upkeep.verify import verify

SPEC = Spec(name="stress", extractor="stress", size=1, layers=("pool", "logits"))
IMAGES = 20_000


def hashes(numbers):
    return [hashlib.sha256(b"%d" % number).hexdigest() for number in numbers]


def vectors(numbers):
    column = np.array(numbers, np.float32).reshape(-1, 1)
    return {"pool": column + np.arange(64, dtype=np.float32) / 64, "logits": -column}


def committed(log):
    """The numbers on whole lines: a kill may cut a file's last line short."""
    lines = [line for file in log.glob("writer-*") for line in file.read_text().split("\n")[:-1]]
    return sorted({int(number) for line in lines for number in line.split()})


def check(location, numbers):
    features = Store(location).features[SPEC]
    for layer, expected in vectors(numbers).items():
        if numbers and not np.array_equal(features.read(hashes(numbers), layer), expected):
            raise AssertionError(f"a wrong vector was read from {layer}")


def write(location, log, seed):
    chance, features = random.Random(seed), Store(location).features[SPEC]
    with (log / f"writer-{seed}").open("w") as file:
        while True:
            numbers = chance.sample(range(IMAGES), chance.randint(1, 40))
            features.append(hashes(numbers), vectors(numbers), "stress")
            print(*numbers, file=file, flush=True)
            time.sleep(chance.uniform(0, 0.1))


def read(location, log, seed):
    with (log / f"reader-{seed}").open("w") as file:
        while True:
            check(location, committed(log))
            print(file=file, flush=True)


def merge(location, log, seed):
    with (log / f"compactor-{seed}").open("w") as file:
        while True:
            if compact(Store(location)).merged:
                print(file=file, flush=True)


class FailOnNote(logging.Handler):
    """Kills must never look like damage."""

    def emit(self, record):
        raise AssertionError(record.getMessage())


def work(role, *arguments):
    logging.getLogger("featurestore").addHandler(FailOnNote())
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which a kill would leak
    role(*arguments)


def stress(location, log, writers=8, kills=100, seed=0):
    """Returns a summary, and raises at any lost row, wrong vector, damage or crash."""
    chance, seeds = random.Random(seed), count(seed * 10**6)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["featurestore.upkeep.compact"])

    def start(role):
        process = context.Process(target=work, args=(role, location, log, next(seeds)), daemon=True)
        process.start()
        return process

    def kill(process):
        process.kill()
        process.join()
        return process.exitcode == -signal.SIGKILL

    Store(location).features[SPEC].append(hashes([0]), vectors([0]), "stress")
    roles = [*[write] * writers, merge, merge, read]
    processes = [start(role) for role in roles]
    try:
        for _ in range(kills):
            time.sleep(chance.uniform(0.05, 0.4))
            victim = chance.randrange(len(roles) - 1)  # the reader lives on, to see every moment
            if not kill(processes[victim]):
                raise AssertionError(f"a process failed to {roles[victim].__name__}")
            processes[victim] = start(roles[victim])
    finally:
        ran_until_killed = [kill(process) for process in processes]
    if not all(ran_until_killed):
        raise AssertionError("a process failed")
    check(location, committed(log))
    report = verify(Store(location))
    if report.damage:
        raise AssertionError(report.damage)
    commits, reads, merges = (
        sum(file.read_text().count("\n") for file in log.glob(f"{role}-*"))
        for role in ("writer", "reader", "compactor")
    )
    return (
        f"{writers} writers, {kills} kills: {commits:,} commits of {len(committed(log)):,} images, "
        f"{merges:,} compactions, {reads:,} full reads, {len(report.leftovers):,} uncommitted leftovers. "
        "No row lost, no wrong vector, verify clean."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", help="a new folder or S3 prefix; by default a temporary folder")
    parser.add_argument("--writers", type=int, default=8)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        location = options.store or f"{scratch}/store"
        if Store(location).root.names(""):
            sys.exit(f"{location} is in use. Give --store a new place.")
        print(stress(location, Path(scratch), options.writers, options.kills, options.seed))
