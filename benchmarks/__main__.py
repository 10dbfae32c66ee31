"""python -m benchmarks DATA [NAME ...]: measure everything, or the cases whose names contain a NAME."""

import argparse
import sys
import tempfile
import time
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Bench, LacksData
from featurestore.tables import as_text

MODULES = (
    *("adding", "sources", "decoding", "extraction", "networks", "store", "evaluation", "commands", "importing"),
    *(
        "honesty",
        "copies",
        "intervals",
        "tasks",
        "comparisons",
        "unfamiliar",
        "scale",
        "growth",
        "many_classes",
        "studies",
    ),
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="the folder that holds the sets that docs/figures.md lists")
parser.add_argument("names", nargs="*", help="such as `store` or `evaluation.sweep`")
parser.add_argument("--scratch", type=Path, help="a folder in which to keep prepared inputs between runs")
arguments = parser.parse_args()

with tempfile.TemporaryDirectory() as temporary:
    bench = Bench(arguments.data.resolve(), (arguments.scratch or Path(temporary)).resolve())
    bench.scratch.mkdir(parents=True, exist_ok=True)
    cases = {
        f"{module}.{case.__name__}": case
        for module in MODULES
        for case in import_module(f"benchmarks.{module}").cases(bench)
    }
    if strange := [name for name in arguments.names if not any(name in each for each in cases)]:
        parser.error(f"no case is called {strange[0]}. Choose from: {', '.join(cases)}")
    failed = []
    for title in (title for title in cases if any(name in title for name in arguments.names or [""])):
        print(f"{time.strftime('%X')} {title}", file=sys.stderr, flush=True)
        try:
            cases[title]()
        except LacksData as folder:
            bench.fact(f"Skipped {title}, which needs {folder}")
        except Exception:  # One case must not cost the hours that the others took.
            traceback.print_exc()
            failed.append(title)

print(as_text(bench.table(sorted(bench.rows, key=lambda row: row[-1] or float("inf")))))
print(*bench.facts, sep="\n")
sys.exit(f"These cases failed: {', '.join(failed)}" if failed else 0)
