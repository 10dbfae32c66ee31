"""The parts of a report that draw a run's predictions against the truth."""

from collections.abc import Iterator, Sequence

import numpy as np

from featurestore.arrays import Indices, Vector
from featurestore.cohorts.cohort import columns_in
from featurestore.datasets.numbers import without_edges
from featurestore.evaluation import summary
from featurestore.evaluation.scoring import subgroups
from featurestore.learning import curves
from featurestore.learning.measures.detection import Detection
from featurestore.learning.metrics import rivals
from featurestore.reporting import curve_plots
from featurestore.reporting.curve_plots import Trace
from featurestore.reporting.document import Item
from featurestore.reporting.plots import MAX_LEGEND
from featurestore.reporting.subject import Subject
from featurestore.tables import Quantity, Span, Table, cell_text
from featurestore.tasks.classification import MANY_CLASSES
from featurestore.tasks.covariates import COVARIATES
from featurestore.tasks.diagnosis import detections
from featurestore.tasks.scores import span

_MOST_MODELS, _MOST_PLOTS, _MOST_POINTS, _BINS = 3, 4, 5000, 10
_NO_CURVE = "No fold tests both positives and negatives, so no curve is drawn."


def roc_plot(subject: Subject) -> Iterator[Item]:
    """Each class or finding against the rest; of many, those with the lowest AUC."""
    result, names = subject.result, subject.run.findings.classes
    areas = {name: area for name in names if (area := result.per_class.get(name, {}).get("auc")) is not None}
    shown = sorted(areas, key=areas.__getitem__)[:MAX_LEGEND] if len(names) > MANY_CLASSES else list(areas)
    lines = {name: line for name in shown if (line := _against_the_rest(subject, name))}
    traces = [Trace(name, *line, f"AUC {areas[name]:.3f}") for name, line in lines.items()]
    yield from _rocs(f"ROC: {result.name}", traces)
    if len(shown) < len(areas):
        yield f"Of the {len(areas):,} curves, these are the {len(shown)} with the lowest AUC."


def _against_the_rest(subject: Subject, name: str) -> tuple[Vector, Vector] | None:
    tally, findings = subject.run.scored, subject.run.findings
    ticks = findings.task.ticks_for(name, tally.truth)
    if 0 not in ticks:
        return None
    if tally.standings is not None:
        own = ticks == 1
        return curves.roc_of_wins(tally.standings[subject.rank - 1, own, 0], rivals(tally.truth, tally.folds)[own])
    known, folds = ticks >= 0, tally.repeats if findings.scoring == 1 else tally.folds
    return curves.roc(
        ticks[known] == 1, tally.scores[subject.rank - 1, known, findings.classes.index(name)], folds[known]
    )


def diagnosed(subject: Subject) -> Iterator[Item]:
    run, result, findings = subject.run, subject.result, subject.run.findings
    if not (positive := findings.request.positive):
        return
    yield from summary.diagnosis(findings, result)
    every = detections(findings.task, run.scored, positive, run.scoring.resampling, bool(findings.request.at))
    if not every[0].cases.mixed_folds:
        yield _NO_CURVE
    else:
        models = {run.results[place].name: every[place] for place in _compared(subject)}
        traces = [_roc(name, each, banded=name == result.name) for name, each in models.items()]
        yield from _rocs(f"ROC for {subject.portrayal.sought}", traces, _point_name(subject))
        yield from _of_risks(subject, models)
        yield (
            f"The curves count {subject.scored}. An ROC curve is the mean of the folds' own, so that its area "
            "is the AUC; a marked point counts all folds' calls together, and may lie off it. Precision, calibration "
            f"and net benefit hold for this prevalence only. {_picked(subject)}".strip()
        )
    yield from summary.breakdowns(findings, result)
    yield from _subgroups(subject, positive)


def agreement(subject: Subject) -> Iterator[Item]:
    tally, name, result = subject.run.scored, subject.run.findings.classes[0], subject.result
    true, predicted = tally.truth, tally.scores[subject.rank - 1, :, 0]
    errors = predicted - true
    bias, reach = Quantity(errors.mean()), 1.96 * errors.std(ddof=int(len(errors) > 1))
    limits = Span(Quantity(bias - reach), Quantity(bias + reach))
    named = {"upper limit of agreement": limits.high, "bias": bias, "lower limit of agreement": limits.low}
    levels, step = {f"{text}, {cell_text(y)}": y for text, y in named.items()}, -(-len(true) // _MOST_POINTS)
    shown = true[::step], predicted[::step], name
    yield curve_plots.against_truth(f"Predicted against true: {result.name}", *shown)
    yield curve_plots.bland_altman(f"Bland-Altman plot: {result.name}", *shown, levels)
    caption = "The bias is the mean of predicted less true, and the limits lie 1.96 standard deviations either side."
    caption += f" The predictions are for {subject.scored}."
    caption += f" The plots show one prediction in {step}." * (step > 1)
    columns = "predictions", "bias", "limits of agreement"
    yield Table(f"Agreement: {result.name}", columns, [(len(true), bias, limits)], caption)


def _compared(subject: Subject) -> list[int]:
    """Places in the results: the subject's first, then its rivals with and without covariates, or else the best."""
    results, own = subject.run.results, subject.of_images
    others: Sequence[int] = range(len(results))
    if subject.run.findings.request.covariates:
        images = "+".join(subject.groups)
        wanted = {(features, own.select, own.clf) for features in (images, f"{images}+{COVARIATES}")}
        others = [
            place
            for place, each in enumerate(results)
            if each.features == COVARIATES or (each.features, each.select, each.clf) in wanted
        ]
    return list(dict.fromkeys([subject.rank - 1, *others]))[:_MOST_MODELS]


def _of_risks(subject: Subject, models: dict[str, Detection]) -> Iterator[Item]:
    own, sought = models[subject.result.name], subject.portrayal.sought
    positive, prevalence = own.cases.positive, float(own.cases.positive.mean())
    traces = []
    for name, each in models.items():
        line = curves.precision_recall(positive, each.probabilities, own.cases.repeats)
        recall, precision = each.score("sensitivity"), each.score("ppv")
        point = None if recall is None or precision is None else (recall, precision)
        traces.append(Trace(name, *line, _scored(each, "average_precision", "AP"), point=point))
    yield curve_plots.precision_curves(f"Precision-recall for {sought}", traces, prevalence, _point_name(subject))
    top = _reach([own])
    bins = curves.reliability(own, np.linspace(0, top, _BINS + 1)[1:-1])
    yield curve_plots.calibration_curve(f"Calibration for {sought}: {subject.result.name}", bins, top)
    thresholds = np.linspace(0, _reach(list(models.values())), 101)[:-1]
    traces = [
        Trace(name, thresholds, curves.net_benefit(positive, each.probabilities, thresholds))
        for name, each in models.items()
    ]
    treat_all = curves.net_benefit(positive, np.ones(len(positive)), thresholds)
    yield curve_plots.decision_curves(f"Decision curves for {sought}", traces, treat_all, prevalence)


def _subgroups(subject: Subject, positive: str) -> Iterator[Item]:
    run, task, request = subject.run, subject.run.findings.task, subject.run.findings.request

    def trace(kind: str, entries: Indices) -> Iterator[Trace]:
        part = task.by_unit(run.tally.take(entries), positive)
        resampling = task.resampling(request.seed or 0, part)
        own = detections(task, part, positive, resampling, bool(request.at))[subject.rank - 1]
        if own.cases.mixed_folds:
            counts = "{positives:,} positive, {negatives:,} negative".format(**own.cases.counts)
            found = _roc(kind or "(none)", own, banded=False)
            yield found._replace(remark=f"{found.remark}; {counts}")

    for column in columns_in(request.by, subject.rows) if request.by else ():
        parts = subgroups(run.tally, subject.rows, column)
        traces = [each for kind, entries in parts.items() for each in trace(kind, entries)]
        name = without_edges(column)
        yield from _rocs(f"ROC by {name}: {subject.result.name}", traces, _point_name(subject))
        if 0 < len(traces) < len(parts):
            yield f"Of the {len(parts)} values of {name}, only {len(traces)} have positives and negatives in one fold."


def _rocs(title: str, traces: Sequence[Trace], point_name: str = "") -> Iterator[Item]:
    """In as many plots as give each curve a colour of its own, unless that takes too many."""
    if not traces:
        yield _NO_CURVE
        return
    count = -(-len(traces) // MAX_LEGEND)
    size = -(-len(traces) // count) if count <= _MOST_PLOTS else len(traces)
    for start in range(0, len(traces), size):
        yield curve_plots.roc_curves(title, traces[start : start + size], point_name)


def _roc(name: str, detection: Detection, banded: bool) -> Trace:
    cases = detection.cases
    point = 1 - (detection.score("specificity") or 0), detection.score("sensitivity") or 0
    line = curves.roc(cases.positive, detection.probabilities, cases.folds)
    return Trace(name, *line, _scored(detection, "auc", "AUC"), curves.roc_band(detection) if banded else None, point)


def _scored(detection: Detection, metric: str, word: str) -> str:
    return f"{word} {detection.score(metric):.3f}, 95%: {cell_text(span(detection.interval(metric), metric))}"


def _reach(models: Sequence[Detection]) -> float:
    """The highest probability, rounded up to a tenth, so that a rare disease does not huddle in a corner."""
    return float(np.clip(np.ceil(10 * max(each.probabilities.max() for each in models)) / 10, 0.1, 1))


def _point_name(subject: Subject) -> str:
    at = subject.portrayal.demand
    return f"threshold set for {at} on training rows" if at else "the classifier's own calls"


def _picked(subject: Subject) -> str:
    return "No curve is corrected for picking the best configuration." * (len(subject.run.results) > 1)
