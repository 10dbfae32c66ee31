"""Findings, numbers, patients, covariates and thresholds on real images, beside scikit-learn on the same folds."""

import json
import timeit
from dataclasses import replace

import numpy as np

import featurestore as fs
from benchmarks import stores
from benchmarks.harness import api, fstore, measure, peer

NETWORKS = ["efficientnet_b0", "resnet18", "mobilenetv3_small_100"]
FINDINGS, AGE = "N,D,G,C,A,H,M,O", "Patient Age"


def eyes(bench):
    store, folder = fs.Store(bench.scratch / "eyes"), bench.folder("odir-224")
    columns = {"path_column": "filename", "label_column": "labels", "group_column": "ID"}
    kept = [FINDINGS, AGE, "Patient Sex"]
    fs.extract(store, NETWORKS, images=folder / "images", labels=folder / "labels.csv", keep_column=kept, **columns)
    return store


def heads(bench):
    store, folder = fs.Store(bench.scratch / "heads"), bench.folder("ct-224")
    patients = {"labels": folder / "patients.csv", "group_column": "PatientNumber", "pattern": r"^0*(?P<group>\d+)/"}
    fs.extract(store, "efficientnet_b0", images=folder / "images", **patients)
    return store


def on_our_folds(store, target):
    """The file that gives a script a run's truth, groups and folds, in the order of the exported rows."""
    run, path = fs.evaluate(store, NETWORKS[-1], target=target), f"{store.location}-{len(target)}.npz"
    rows = dict(zip(run.texts("path"), range(run.findings.images), strict=True))
    order = [rows[each] for each in store.datasets.load()["path"]]
    folds = (run.arrays["role"] == 3).argmax(axis=0)
    np.savez(path, y=run.arrays["truth"][order], group=run.arrays["group"][order], fold=folds[order])
    return path


def with_columns(store, name, columns):
    """A further dataset of the first one's images."""
    dataset = store.datasets.load(min(store.datasets.names(), key=len))
    texts = {key: np.array(list(map(str, values)), object) for key, values in columns.items()}
    store.datasets.save(replace(dataset, name=name, columns={**dataset.columns, **texts}, parents=(), version=""))


def copied(bench, store):
    fs.sync(store.location, copy := bench.fresh("shuffled-targets"))
    return fs.Store(copy)


def cases(bench):
    def versus(target, metric, clf, theirs):
        store, features = eyes(bench), "+".join(NETWORKS)
        files = [on_our_folds(store, target), *(stores.exported(store, group) for group in NETWORKS)]
        flags = "--features", features, "--combine", "--target", target, "--clf", clf, "--json"
        ours = {
            "evaluate": fstore("evaluate", *flags, "--store", store.location),
            "Python": api(
                f"fs.evaluate(store, {features!r}, {clf!r}, target={target!r}, combine=True)", store.location
            ),
        }
        peers = {f"scikit-learn, {each}": peer("task_loop.py", each, *files) for each in theirs}
        timings = bench.compare(f"{target}, 7 combinations, {clf}", ours, peers)
        found = np.sort([each[metric] for each in json.loads(timings["evaluate"].output)["results"]])
        for name in peers:
            gap = np.abs(found - np.sort(np.array(timings[name].output.split(), float))).max()
            bench.fact(f"{target}, {clf}: {metric} {found[0]:.3f} to {found[-1]:.3f}, within {gap:.5f} of {name}")

    def findings():
        versus(FINDINGS, "auc", "lda", ["lda"])

    def age():
        versus(AGE, "mae", "ridge", ["ridge", "ridge-by-image"])

    def other_learners():
        versus(FINDINGS, "auc", "kelm,knn", ["kelm,knn"])
        versus(AGE, "mae", "kelm,knn", ["kelm,knn"])

    def eight_against_one():
        store, features = eyes(bench), "+".join(NETWORKS)
        for clf in "lda", "ridge", "kelm", "knn", "nb", "logreg":
            options = {"features": features, "combine": True} if clf == "lda" else {"features": NETWORKS[0]}
            one, eight = (
                min(timeit.repeat(lambda: fs.evaluate(store, clf=clf, **options, **aim), number=1, repeat=3))  # noqa: B023
                for aim in ({"target": "D", "task": "multilabel"}, {"target": FINDINGS})
            )
            bench.fact(f"{clf}, {options['features']}: one finding {one:.2f} s, eight {eight:.2f} s, without start-up")

    def patients():
        for pool in None, "mean", "max":
            run = fs.evaluate(heads(bench), "efficientnet_b0", score_by="group", pool=pool, rank_by="auc")
            (low, high), best = run.winner.corrected_interval, run.results[0]
            bench.fact(
                f"ct-224, {run.findings.scored} patients, pool={pool}: AUC {best.auc:.3f} ({low:.3f} to {high:.3f}), "
                f"accuracy {best.accuracy:.1%} against a baseline of {best.baseline:.1%}"
            )

    def shuffled():
        def report(name, runs):
            found = [(each.winner.corrected, each.winner.baseline, each.winner.beats_baseline) for each in runs]
            (score, baseline, beats), metric = np.mean(found, axis=0), runs[0].winner.metric
            bench.fact(f"Shuffled, {name}: {metric} {score:.3f}, baseline {baseline:.3f}, beaten in {beats:.0%} of 20")

        def shuffles(store, columns):
            rows = store.datasets.load()
            _, firsts, patients = np.unique(rows["group"], return_index=True, return_inverse=True)
            for seed in range(20):
                donors = np.random.default_rng(seed).permutation(firsts)[patients]
                with_columns(store, f"{rows.name}-{seed}", {name: rows[name][donors] for name in columns})
            return lambda **aim: [
                fs.evaluate(store, "efficientnet_b0", dataset=f"{rows.name}-{seed}", **aim) for seed in range(20)
            ]

        runs = shuffles(copied(bench, eyes(bench)), [*FINDINGS.split(","), AGE])
        report("findings", runs(target=FINDINGS))
        report("age", runs(target=AGE))
        report("one finding as classes", runs(target="D", rank_by="balanced_accuracy"))
        runs = shuffles(copied(bench, heads(bench)), ["label"])
        for pool in None, "mean", "max":
            report(f"ct-224 by patient, pool={pool}", runs(score_by="group", pool=pool, rank_by="auc"))

    def noise_covariates():
        store = copied(bench, eyes(bench))
        rows = store.datasets.load()
        for seed in range(20):
            noise = np.random.default_rng(seed).normal(size=(2, len(rows)))
            with_columns(
                store, f"{rows.name}-{seed}", {"x": noise[0].round(3), "kind": np.where(noise[1] > 0, "a", "b")}
            )
        for target, clf in ("D", "lda"), (FINDINGS, "lda"), (AGE, "ridge(penalty=10000)"):
            options = {"target": target, "covariates": "x,kind"}
            gains = [
                fs.evaluate(
                    store, NETWORKS[-1], clf, dataset=f"{rows.name}-{seed}", **options
                ).findings.gain.over_images
                for seed in range(20)
            ]
            mean, claims = np.mean([(each.difference, each.favours_first) for each in gains], axis=0)
            bench.fact(
                f"Noise covariates, {target}: {gains[0].metric} moves by {mean:+.4f}; a gain in {claims:.0%} of 20"
            )

    def threshold():
        store = fs.Store(bench.scratch / "kermany")
        fs.extract(store, "efficientnet_b0", images=bench.folder("kermany-224"), pattern=stores.PATIENTS)
        run = fs.evaluate(
            store, "efficientnet_b0", "lda,svm,kelm,logreg,nb,knn", positive="PNEUMONIA", at="specificity=0.9"
        )
        rows = run.predictions().to_pandas().query("label == 'NORMAL'")
        for each in run.results:
            point, folds = each.operating_point, 1 - rows[rows.clf == each.clf].groupby("fold").called_positive.mean()
            bench.fact(
                f"{each.clf} at 90% specificity: {point.specificity:.1%} ({folds.min():.1%} to {folds.max():.1%} by "
                f"fold), sensitivity {point.sensitivity:.1%}"
            )

    def model_file():
        store, image = stores.raikote(bench), next(bench.folder("raikote-640").glob("val/*/*"))
        run, files = (
            fs.evaluate(store, "efficientnet_b0"),
            [bench.scratch / f"model.{end}" for end in ("fstore", "onnx")],
        )
        for file in files:
            fs.fit(store, run, file)
        command = fstore("predict", files[0], image, "--store", bench.fresh("nowhere"))
        seconds = sorted(measure(command, {"FSTORE_CACHE": str(bench.fresh("cold"))}).seconds for _ in range(5))
        bench.fact(f"One image from a model file, with no store and no cache: {seconds[0]:.2f} to {seconds[-1]:.2f} s")

    return [
        *(findings, age, other_learners, eight_against_one, patients),
        *(shuffled, noise_covariates, threshold, model_file),
    ]
