"""Times whole processes, ours beside its peers, with their peak memory.

A benchmark module has a function `cases(bench)` that yields cases: functions without arguments, which are
run only if their name is asked for. A case prepares its input under `bench.scratch` and calls `compare`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

from featurestore.tables import Table, as_text

PEERS = Path(__file__).parent / "peers"


def fstore(*arguments):
    """Our command line."""
    return [Path(sys.executable).with_name("fstore"), *arguments]


def api(call, store):
    """The Python twin of a command, such as `fs.evaluate(store, 'lbp')`, in a new interpreter."""
    return [sys.executable, "-c", f"import featurestore as fs; store = fs.Store({str(store)!r}); {call}"]


def peer(script, *arguments):
    """A script from `peers/`, written with the usual libraries alone."""
    return [sys.executable, PEERS / script, *arguments]


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    output: str = ""


def measure(command, env=None):
    """Run a command to its end. The memory is the peak of its largest process."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        # A child's peak starts from its parent's, so a small process stands between us and the command.
        wrapper = [sys.executable, "-S", Path(__file__).with_name("peak.py")]
        start = time.perf_counter()
        done = subprocess.run(
            list(map(str, [*wrapper, *command])), stdout=output, stderr=errors, env=os.environ | (env or {})
        )
        seconds = time.perf_counter() - start
        output.seek(0), errors.seek(0)
        *messages, peak = errors.read().splitlines()
        if done.returncode:
            raise RuntimeError(f"{command} failed:\n" + "\n".join(messages))
        return Timing(seconds, float(peak), output.read())


class LacksData(Exception):
    """A case needs a set that is not there."""


@dataclass
class Bench:
    data: Path
    """The folder that holds the sets that docs/figures.md lists."""
    scratch: Path
    rows: list = field(default_factory=list)
    facts: list = field(default_factory=list)

    def folder(self, name):
        """One of the sets."""
        if not (self.data / name).is_dir():
            raise LacksData(self.data / name)
        return self.data / name

    def fresh(self, name):
        """A path in the scratch folder with nothing at it."""
        shutil.rmtree(self.scratch / name, ignore_errors=True)
        return self.scratch / name

    def compare(self, work, ours, peers, before=None, repeats=1, env=None):
        """Time each command in `ours` and `peers`, best of `repeats`, calling `before` ahead of each run."""

        def best(command):
            timings = []
            for _ in range(repeats):
                if before:
                    before()
                timings.append(measure(command, env))
            return min(timings, key=lambda timing: timing.seconds)

        timings = {name: best(command) for name, command in (ours | peers).items()}
        self.record(work, {name: timings[name] for name in ours}, {name: timings[name] for name in peers})
        return timings

    def record(self, work, ours, peers):
        """Add timings that were taken some other way, as mappings of names to `Timing`."""
        first = len(self.rows)
        for name, timing in ours.items():
            for peer_name, other in peers.items() or [("", None)]:
                theirs = (other.seconds, round(other.megabytes), other.seconds / timing.seconds) if other else ()
                row = (work, name, timing.seconds, round(timing.megabytes), peer_name, *theirs)
                self.rows.append((*row, None, None, None)[:8])
        print(as_text(self.table(self.rows[first:])), end="\n\n", file=sys.stderr, flush=True)

    def fact(self, text):
        """Add a figure that is not a time: an accuracy, a rate, a share."""
        self.facts.append(text)
        print(text, file=sys.stderr, flush=True)

    @staticmethod
    def table(rows):
        return Table("", ("work", "ours", "s", "MB", "peer", "peer s", "peer MB", "speed-up"), rows)
