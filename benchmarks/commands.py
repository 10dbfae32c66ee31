"""Every other command and its Python twin, on a small and a usual store, beside a script or a shell tool."""

import shutil

import numpy as np
from PIL import Image

import featurestore as fs
from benchmarks import stores
from benchmarks.harness import api, fstore, peer

NETWORK = "efficientnet_b0"


def cases(bench):
    def sizes():
        yield "251 images", stores.raikote(bench), bench.folder("raikote-640") / "train"
        yield "5,840 images", stores.kermany(bench), bench.folder("kermany-224")

    def twins(work, store, words, call, peers, before=None):
        ours = {words[0]: fstore(*words, "--store", store.location), "Python": api(call, store.location)}
        bench.compare(work, ours, peers, before, repeats=2)

    def start_up():
        bench.compare("--help", {"fstore": fstore("--help")}, {}, repeats=5)
        for size, store, _ in sizes():
            twins(f"ls, {size}", store, ["ls"], "print(fs.ls(store))", {})

    def stage_one():
        """Their peers are in `adding` and `extraction`; this shows that Python costs what the command does."""
        store, folder = fs.Store(bench.scratch / "copy"), str(bench.folder("raikote-640") / "train")

        def empty():
            bench.fresh("copy")

        def stocked():
            shutil.copytree(stores.raikote(bench).location, bench.fresh("copy"))

        twins("add, 251 images", store, ["add", folder], f"fs.add(store, {folder!r})", {}, empty)
        call = f"fs.extract(store, {NETWORK!r}, images={folder!r})"
        twins("extract, 251 images", store, ["extract", folder, "--backbone", NETWORK], call, {}, empty)
        twins("train, 251 images", store, ["train", "rescnn"], "fs.train(store, 'rescnn')", {}, stocked)
        out = str(bench.scratch / "study.html")
        words = ["run", "concatenation", "--set", f"backbones={NETWORK}", "--report", out]
        call = f"fs.run(store, 'concatenation', settings={{'backbones': {NETWORK!r}}}, report={out!r})"
        twins("run, 251 images", store, words, call, {}, stocked)

    def export():
        out = str(bench.scratch / "out.parquet")
        for size, store in [*(each[:2] for each in sizes()), ("60,000 rows", stores.made(bench, 60_000, 512, 10))]:
            group = NETWORK if "images" in size else "made"
            peers = {"pandas": peer("chores.py", "export", stores.exported(store, group), out)}
            words = ["export", "--features", group, "--out", out]
            twins(f"export, {size}", store, words, f"fs.export(store, {group!r}, {out!r})", peers)

    def audit():
        for size, store, folder in sizes():
            twins(f"audit, {size}", store, ["audit"], "fs.audit(store)", {"script": peer("chores.py", "audit", folder)})

    def report():
        out, rows = str(bench.scratch / "report.html"), bench.scratch / "predictions.parquet"
        for size, store, folder in sizes():
            fs.evaluate(store, NETWORK).predictions().to_pandas().to_parquet(rows)
            script = peer("chores.py", "report", rows, stores.exported(store, NETWORK), folder, f"{out}.svg")
            call = f"fs.report(store, 'last', {out!r})"
            twins(f"report, {size}", store, ["report", "last", "--out", out], call, {"script": script})

    def new_images():
        """Changed before every run, so that the store never has them."""
        folder, random = bench.scratch / "new", np.random.default_rng()
        originals = sorted(bench.folder("raikote-640").glob("val/*/*"))[:50]
        (folder / "all").mkdir(parents=True, exist_ok=True)

        def renew():
            for number, path in enumerate(originals):
                Image.open(path).save(folder / "all" / f"{number}.jpg", comment=random.bytes(8))

        one = str(folder / "all" / "0.jpg")
        for size, store, _ in sizes():
            store = fs.Store(shutil.copytree(store.location, bench.fresh("copy")))
            features, run = stores.exported(store, NETWORK), fs.evaluate(store, NETWORK).id
            peers = {"script": peer("chores.py", "predict", features, folder)}
            call = f"fs.predict(store, {run!r}, {str(folder)!r})"
            twins(f"predict 50 from {size}", store, ["predict", run, folder], call, peers, renew)
            peers = {"script": peer("chores.py", "similar", features, one)}
            call = f"fs.similar(store, {one!r}, {NETWORK!r})"
            twins(f"similar, {size}", store, ["similar", one, "--features", NETWORK], call, peers, renew)
            features.unlink()

    def upkeep():
        store, copy = stores.made(bench, 100_000, 2048, 3), bench.scratch / "copy"
        shell = ["sh", "-c", 'find "$0" -type f -print0 | xargs -0 -P 0 -n 64 sha256sum', store.location]
        twins("verify, 100,000 x 2,048", store, ["verify"], "fs.verify(store)", {"sha256sum": shell})

        def scattered():
            shutil.copytree(stores.made(bench, 60_000, 512, 10).location, bench.fresh("copy"))

        twins("compact, 60,000 x 512", fs.Store(copy), ["compact"], "fs.compact(store)", {}, scattered)
        twins(
            "rm, 60,000 x 512",
            fs.Store(copy),
            ["rm", "made@1:pool", "--yes"],
            "fs.rm(store, 'made@1:pool', yes=True)",
            {},
            scattered,
        )

    return [start_up, stage_one, export, audit, report, new_images, upkeep]
