"""A run of 1,000 classes and 10 repeats: its memory, what it adds to the store, and its report."""

from pathlib import Path

from benchmarks import stores
from benchmarks.harness import fstore, peer
from featurestore.wording import size_text

ROWS, WIDTH, CLASSES, REPEATS = 20_000, 64, 1000, 10


def cases(bench):
    def run_and_report():
        store = stores.searched(stores.made(bench, ROWS, WIDTH, CLASSES))
        runs, work = bench.fresh(f"{store.location}/runs"), bench.fresh("many-classes")
        work.mkdir()
        env = {"FSTORE_STORE": store.location, "FSTORE_CACHE": str(work / "cache")}
        size = f"{ROWS:,} images in {CLASSES:,} classes"
        ours = fstore("evaluate", "--features", "made", "--clf", "lda", "--repeats", REPEATS)
        theirs = peer("many_classes.py", stores.exported(store, "made"), REPEATS, work / "scores.npz")
        bench.compare(f"lda, {size}, {REPEATS} repeats", {"evaluate": ours}, {"scikit-learn": theirs}, env=env)
        bench.compare(
            f"report, {size}", {"report": fstore("report", "last", "--out", work / "report.html")}, {}, env=env
        )
        stored, saved, page = map(size_of, (runs, work / "scores.npz", work / "report.html"))
        bench.fact(f"{size}: the run adds {stored} to the store, the script saves {saved}, and the report is {page}")
        bench.fresh(work.name)

    yield run_and_report


def size_of(path: Path):
    return size_text(sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file()))
