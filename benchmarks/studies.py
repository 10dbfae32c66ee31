"""The pipelines on real X-rays, and `recommended` against each of the others on the same folds."""

import json
from dataclasses import replace

import numpy as np

import featurestore as fs
from benchmarks.harness import fstore, measure
from benchmarks.stores import PATIENTS
from featurestore.comparing.compare import paired
from featurestore.learning.bootstrap import Difference
from featurestore.tasks.classification import Classification

STAND_INS = "efficientnet_b0,resnet50.tv_in1k,resnet18,mobilenetv3_small_100"
SMALL = "mobilenetv3_small_100"


def lead(ours, theirs):
    """Paired, and tilted against us: they get their best configuration, we the one that the other folds favour."""
    assert np.array_equal(theirs.rows, ours.rows), "the folds differ"
    right, picked = ours.predicted == ours.truth, np.empty_like(ours.truth)
    for own in (ours.folds == fold for fold in np.unique(ours.folds)):
        picked[own] = ours.predicted[right[:, ~own].sum(axis=1).argmax(), own]
    both, task = (picked, theirs.predicted[0]), Classification(tuple(map(str, range(ours.scores.shape[2]))))
    tallies = [replace(ours, predicted=each[None], scores=ours.scores[:1]) for each in both]
    low, high = Difference.of(*paired(task, tallies, 0), "accuracy").interval
    errors, their_errors = (int((each != ours.truth).sum()) for each in both)
    gain = (their_errors - errors) / len(picked)
    return f"{gain:+.2%} ({low:+.2%} to {high:+.2%}); {errors} errors against {their_errors}"


def cases(bench):
    def images(data):
        if data == "kermany":
            return bench.folder("kermany-224"), "--pattern", PATIENTS
        return (bench.folder("raikote-640") / ("train" if data == "raikote" else ""),)

    def study(pipeline, data, *settings, as_published=False):
        name = "-".join([pipeline, data, *(each.partition("=")[0] for each in settings)])
        options = [word for each in settings for word in ("--set", each)] + ["--as-published"] * as_published
        options += ["--store", bench.scratch / f"studies-{data}", "--report", bench.scratch / f"{name}.html"]
        timing = measure(fstore("run", pipeline, *images(data), *options, "--json"))
        steps = json.loads(timing.output)["steps"]
        (bench.scratch / f"{name}.json").write_text(timing.output)
        bench.fact(f"{pipeline} on {data} {' '.join(settings)}: {timing.seconds:.0f} s, {timing.megabytes:.0f} MB")
        for step in steps:
            low, high = step["interval"]
            optimistic = f", as published {step['optimistic_score']:.2%}" if as_published else ""
            bench.fact(
                f"  {step['title']} {step['value'] or ''}: {step['score']:.2%} ({low:.1%} to {high:.1%}){optimistic}"
            )
        return steps

    def res_kelm():
        study("res-kelm", "kermany", as_published=True)

    def concatenation():
        study("concatenation", "raikote", f"backbones={STAND_INS}", "repeats=10", as_published=True)

    def shufflenet():
        study("shufflenet", "raikote", f"backbone={SMALL}", as_published=True)

    def ensemble_32():
        study("ensemble", "kermany", "size=32")

    def ensemble_sizes():
        study("ensemble", "raikote-all", "size=64,128,256")

    def recommended():
        store = fs.Store(bench.scratch / "studies-kermany")
        ours = fs.load_run(store, study("recommended", "kermany", "folds=10")[0]["run"]["run"]).tally
        others = {
            "res-kelm": study("res-kelm", "kermany", "cv=10", "repeats=1", "share=0.9", "tuning_share=")[0],
            "concatenation": study("concatenation", "kermany", f"backbones={STAND_INS}", "folds=10")[0],
            "shufflenet": study("shufflenet", "kermany", f"backbone={SMALL}", "repeats=1")[0],
            "ensemble": study("ensemble", "kermany", "size=32")[-1],
        }
        for name, step in others.items():
            bench.fact(f"recommended less {name}: {lead(ours, fs.load_run(store, step['run']['run']).tally)}")

    return [res_kelm, concatenation, shufflenet, ensemble_32, ensemble_sizes, recommended]
