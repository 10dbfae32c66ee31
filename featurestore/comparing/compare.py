"""`compare`: the paired difference of two configurations, from one run or two."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from featurestore.arrays import Array, Indices
from featurestore.cohorts.links import merge_equal
from featurestore.errors import DataError, UsageError, unknown
from featurestore.evaluation.run import Run, load_run
from featurestore.evaluation.scoring import Scoring
from featurestore.evaluation.summary import objections, spelt
from featurestore.learning.bootstrap import Difference, Interval, Measure
from featurestore.learning.measures.detection import Focused
from featurestore.learning.pooling import count_kinds
from featurestore.learning.tally import Tally
from featurestore.storage.store import Store, StoreLike
from featurestore.tables import Table, Tabular
from featurestore.tasks.scores import figure, span, title
from featurestore.tasks.task import Task
from featurestore.wording import counted, examples

Choice: TypeAlias = str | Run | tuple[str | Run, int]


@dataclass(frozen=True)
class Side:
    run: str
    config: int
    name: str
    score: float
    interval: Interval


@dataclass(frozen=True, repr=False)
class Comparison(Difference, Tabular):
    """The first's score less the second's, with its 95% `interval` and the `p` of a true tie."""

    first: Side
    second: Side
    groups: int
    notes: list[str]

    def table(self) -> Table:
        metric = self.metric
        rows = [
            (f"{each.run}:{each.config}", each.name, figure(metric, each.score), span(each.interval, metric))
            for each in (self.first, self.second)
        ]
        name = f"Paired over {counted(self.groups, 'group')}"
        return Table(name, ("run", "configuration", title(metric), "95% interval"), rows)

    def summary(self) -> list[Table | str]:
        low, high = self.interval
        better = "first" if self.favours_first else "second"
        verdict = "That does not tell them apart." if low <= 0 <= high else f"The {better} is better."
        return [self.table(), "\n".join([f"The first less the second is {spelt(self)}. {verdict}", *self.notes])]


class _Entry(NamedTuple):
    run: Run
    config: int


def compare(store: StoreLike, first: Choice, second: Choice, *, metric: str | None = None) -> Comparison:
    """Test whether two configurations differ, on the images that both have scored.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    first, second
        A run, which stands for its winner; or one row of its table, as `"RUN:N"` or `(run, N)`. A run is a `Run`,
        its id or the start of it, or `"last"`. Both must predict the same target, for the same units.
    metric
        Any that could rank the runs; by default the one that ranks the first.

    Returns
    -------
    Comparison
        The `difference`, which is the first less the second, its `interval` and the two-sided `p`.

    Examples
    --------
    >>> import featurestore as fs
    >>> run = fs.evaluate("store", "lbp,hog")
    >>> fs.compare("store", (run, 1), (run, 2)).difference >= 0
    True
    """
    entries = [_entry(Store.of(store), each) for each in (first, second)]
    findings = entries[0].run.findings
    task, metric = findings.task, metric or findings.metric
    if metric not in task.metrics:
        raise UsageError(unknown("metric", metric, task.metrics))
    _require_one_question(entries[0].run, entries[1].run, metric)
    tallies, notes = _on_common_images(*entries)
    measures = paired(task, tallies, findings.request.seed or 0, findings.request.positive)
    sides = []
    for (run, config), tally, measure in zip(entries, tallies, measures, strict=True):
        if (score := measure.score(metric)) is None:
            lost = tally.columns is not None and tally.standings is None
            cause = ": it keeps too few probabilities to measure that on only some of its own" * lost
            raise DataError(f"Run {run.id} has no {title(metric)} on these images{cause}. Give another --metric.")
        sides.append(Side(run.id, config, run.result(config).name, score, measure.interval(metric)))
    difference: dict[str, Any] = vars(Difference.of(measures[0], measures[1], metric))
    groups = count_kinds(tallies[0].groups)
    return Comparison(**difference, first=sides[0], second=sides[1], groups=groups, notes=notes + _caveats(entries))


def paired(task: Task, tallies: list[Tally], seed: int, positive: str | None = None) -> list[Measure]:
    """Of two tallies of one configuration each, under the same weights for the groups that they share."""
    return [Scoring(task, each, task.metrics[0], seed, positive, tallies).measures[0] for each in tallies]


def _entry(store: Store, choice: Choice) -> _Entry:
    if isinstance(choice, str) and (found := re.fullmatch(r"(.*):(\d{1,9})", choice)):
        choice = found[1], int(found[2])
    run, config = choice if isinstance(choice, tuple) else (choice, 1)
    entry = _Entry(load_run(store, run), config)
    entry.run.result(config)
    return entry


def _require_one_question(first: Run, second: Run, metric: str) -> None:
    one, other = first.findings, second.findings
    if one.task != other.task:
        both = (f"{each.run} predicts {each.task.subject} ({examples(each.classes, 8)})" for each in (one, other))
        raise UsageError(f"Run {', but run '.join(both)}. Evaluate both with one --target and --relabel.")
    if one.request.score_by != other.request.score_by:
        units = f"{one.request.score_by} and the other by {other.request.score_by}"
        raise UsageError(f"One run is scored by {units}. Evaluate both with one --score-by.")
    symmetric = metric == "auc" and len(one.task.classes) == 2
    if one.request.positive != other.request.positive and metric in Focused.METRICS and not symmetric:
        raise UsageError(f"The runs' {title(metric)} is not of the same class. Evaluate both with one --positive.")


def _on_common_images(*entries: _Entry) -> tuple[list[Tally], list[str]]:
    """What each one scores of the images that both tested, in the groups that either run knew."""
    images = np.unique(np.concatenate([run.arrays["hash"] for run, _ in entries]), return_inverse=True)[1]
    images_of = np.split(images, [len(entries[0].run.arrays["hash"])])
    tested = [numbers[run.tally.rows] for (run, _), numbers in zip(entries, images_of, strict=True)]
    runs_testing = np.sum([np.bincount(own, minlength=len(images)) > 0 for own in tested], axis=0)
    common, either = int((runs_testing == 2).sum()), int((runs_testing > 0).sum())
    if not common:
        raise DataError("The runs tested no image in common. Evaluate both on one dataset, with one --cv and --where.")
    links = _linked([run for run, _ in entries], images)
    tallies, truths = [], []
    for (run, config), numbers, groups in zip(entries, images_of, links, strict=True):
        own, shared = run.scored, runs_testing[numbers[run.tally.rows]] == 2
        if not shared.all():
            own = run.findings.task.by_unit(run.tally.take(shared), run.findings.request.positive)
        tallies.append(replace(own.only(slice(config - 1, config)), groups=groups[own.rows]))
        truths.append(set(zip(numbers[own.rows].tolist(), run.findings.task.spelt(own.truth), strict=True)))
    if differing := len({image for image, _ in truths[0] ^ truths[1]}):
        raise DataError(
            f"The runs label {counted(differing, 'image')} differently. "
            "Evaluate both with one --target and --positive, on one version of the dataset."
        )
    remark = f"Only {common:,} of their {either:,} test images are common to both, and count here."
    return tallies, [remark] * (common < either)


def _linked(runs: list[Run], images: Indices) -> list[Indices]:
    sizes = [len(run.arrays["group"]) for run in runs]
    groups: Array = np.concatenate([runs[0].arrays["group"], runs[1].arrays["group"] + sizes[0]])
    return np.split(merge_equal(groups, images + 1), sizes[:1])


def _caveats(entries: list[_Entry]) -> list[str]:
    runs = {run.id: run for run, _ in entries}.values()
    notes = [f"Of run {run.id}: {text}" for run in runs for text in objections(run.findings)]
    picked = len(entries[0].run.results) > 2 or (len(runs) > 1 and any(run.results[1:] for run in runs))
    return notes + ["p is for a pair named in advance, and too small for one chosen by its scores."] * picked
