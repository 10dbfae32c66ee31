"""`evaluate` and its parts beside scikit-learn, scikit-learn-intelex and fast-select."""

import json
import timeit

import numpy as np

import featurestore as fs
from benchmarks import stores
from benchmarks.harness import Timing, api, fstore, measure, peer
from featurestore.cohorts.copies.finding import find_copies
from featurestore.evaluation.scoring import Scoring


def cases(bench):
    def versus(work, store, groups, clf, *, combine=False, libraries=("plain",), repeats=1):
        files = [stores.exported(store, group) for group in groups]
        features, flags = "+".join(groups), ["--combine"] * combine
        ours = {
            "evaluate": fstore("evaluate", "--features", features, "--clf", clf, *flags, "--store", store.location),
            "Python": api(f"fs.evaluate(store, {features!r}, {clf!r}, combine={combine})", store.location),
        }
        titles = {"plain": "scikit-learn", "intel": "scikit-learn-intelex"}
        subsets = "combine" if combine else "all"
        peers = {titles[each]: peer("evaluate_loop.py", clf, subsets, each, *files) for each in libraries}
        if "dt" in clf:
            fs.evaluate(stores.raikote(bench), "efficientnet_b0", "dt")  # compiled once per installation
        return bench.compare(work, ours, peers, repeats=repeats)

    def sweep():
        work = "3 networks, 35 configurations, kermany-224"
        store, clf = stores.kermany(bench), "lda,svm,knn,nb,dt"
        whole = versus(work, store, stores.NETWORKS, clf, combine=True, libraries=("plain", "intel"))["evaluate"]
        run, dataset = fs.load_run(store), store.datasets.load()
        facts = [dict.fromkeys(("features", "select", "clf", "chosen", "columns", "seconds"))] * len(run.results)
        grouping = min(timeit.repeat(lambda: find_copies(store, [dataset]), number=1, repeat=3))

        def score():
            scoring = Scoring(run.findings.task, run.tally, "accuracy", 0)
            scoring.winner(scoring.results(facts)[0])

        scores = min(timeit.repeat(score, number=1, repeat=3))
        bench.fact(
            f"Grouping takes {grouping:.2f} s and all scores with their intervals {scores:.2f} s: "
            f"{(grouping + scores) / whole.seconds:.1%} of that sweep"
        )

    def each_classifier():
        for clf in "lda", "svm", "knn", "nb", "dt", "kelm", "logreg":
            versus(f"{clf}, 5,840 x 1,280", stores.kermany(bench), ["efficientnet_b0"], clf)

    def small():
        for clf in "lda", "svm", "dt":
            versus(f"{clf}, 251 x 1,280", stores.raikote(bench), ["efficientnet_b0"], clf, repeats=3)

    def many_classes():
        for clf in "lda", "svm", "logreg", "dt":
            versus(f"{clf}, 5,000 x 512, 100 classes", stores.made(bench, 5000, 512, 100), ["made"], clf)

    def tenfold():
        store = stores.made(bench, 60_000, 512, 10).location
        command, cold = fstore("evaluate", "--features", "made", "--clf", "nb", "--store", store), bench.fresh("cold")
        bench.fact(f"nb on 60,000 rows, cold caches: {measure(command, {'FSTORE_CACHE': str(cold)}).seconds:.1f} s")
        measure(command)
        for clf in "lda", "nb", "logreg", "knn":
            versus(f"{clf}, 60,000 x 512, 10 classes", stores.made(bench, 60_000, 512, 10), ["made"], clf)

    def largest():
        store = stores.made(bench, 100_000, 2048, 3).location
        command = fstore("evaluate", "--features", "made", "--clf", "lda,nb,logreg,knn", "--store", store)
        bench.compare("lda, nb, logreg and knn, 100,000 x 2,048", {"evaluate": command}, {})

    def relieff():
        from fast_select import ReliefF

        data = fs.export(stores.kermany(bench), "efficientnet_b0")
        rows = data.rows["hash"].argsort()[:4000]
        X, y = data.X[rows], np.unique(data.rows["label"][rows], return_inverse=True)[1]
        ours, theirs = fs.estimators.ReliefF(), ReliefF(n_neighbors=10, backend="cpu", n_jobs=-1)
        seconds = [min(timeit.repeat(lambda each=each: each.fit(X, y), number=1, repeat=3)) for each in (ours, theirs)]
        bench.record("ReliefF, 4,000 x 1,280", {"fit": Timing(seconds[0], 0)}, {"fast-select": Timing(seconds[1], 0)})
        bench.fact(
            f"ReliefF's weights differ by {np.abs(ours.weights_ - theirs.feature_importances_).max():.1e} at most"
        )

    def nca():
        store = stores.kermany(bench)
        for rows, options in {"4,672": {}, "1,000": {"per_class": 500}}.items():
            selections = ["nca", "none"] + ["nca(full=1)"] * bool(options)
            for each in fs.evaluate(store, "hog@64", "lda,knn", select=selections, cv="holdout:0.8", **options).results:
                bench.fact(
                    f"{each.name}, n = {rows}: p = {each.columns:.0f}, {each.accuracy:.2%}, {each.seconds:.1f} s"
                )
        command = fstore("evaluate", "--features", "hog@64", "--select", "nca", "--json", "--store", store.location)
        timing = measure(command)
        seconds = json.loads(timing.output)["results"][0]["seconds"]
        bench.fact(f"NCA in 5 folds: {seconds / 5:.1f} s a fold on one core, {timing.seconds:.0f} s in all")

    return [sweep, each_classifier, small, many_classes, tenfold, largest, relieff, nca]
