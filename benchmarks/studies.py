"""The pipelines on real X-rays, and `recommended` against each of the others on the same folds."""

import json

import numpy as np

import featurestore as fs
from featurestore.learning.bootstrap import Bootstrap, central

from .harness import fstore, measure
from .stores import PATIENTS

STAND_INS = "efficientnet_b0,resnet50.tv_in1k,resnet18,mobilenetv3_small_100"
SMALL = "mobilenetv3_small_100"


def cases(bench):
    sets = {
        "kermany": [bench.data / "kermany-224", "--pattern", PATIENTS],
        "raikote": [bench.data / "raikote-640/train"],
        "raikote-all": [bench.data / "raikote-640"],
    }

    def study(pipeline, data, *settings, as_published=False):
        name = "-".join([pipeline, data, *(each.partition("=")[0] for each in settings)])
        options = [word for each in settings for word in ("--set", each)] + ["--as-published"] * as_published
        options += ["--store", bench.scratch / f"studies-{data}", "--report", bench.scratch / f"{name}.html"]
        timing = measure(fstore("run", pipeline, *sets[data], *options, "--json"))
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
        bootstrap = Bootstrap(ours.labels, ours.groups, ours.classes, seed=0)
        for name, step in others.items():
            # Each is given its best configuration, uncorrected, which can only favour it.
            theirs = fs.load_run(store, step["run"]["run"]).tally
            assert np.array_equal(theirs.rows, ours.rows), "the folds differ"
            first, second = (bootstrap.scores("accuracy", each.predicted[0], each.scores[0]) for each in (ours, theirs))
            errors = [int((each.predicted[0] != each.labels).sum()) for each in (ours, theirs)]
            low, high = central(first - second)
            bench.fact(
                f"recommended less {name}: {(errors[1] - errors[0]) / len(ours.rows):+.2%} "
                f"({low:+.2%} to {high:+.2%}); {errors[0]} errors against {errors[1]}"
            )

    return [res_kelm, concatenation, shufflenet, ensemble_32, ensemble_sizes, recommended]
