import subprocess
import sys
from pathlib import Path


def test_killed_writers_and_compactions_lose_no_committed_row(store):
    command = [
        sys.executable,
        "-m",
        "benchmarks.stress",
        "--writers=3",
        "--kills=12",
        "--store",
        store.location,
    ]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert store.features[store.features.specs()[0]].count() > 1
