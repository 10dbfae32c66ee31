"""The parts of a report that show a run's scores."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from featurestore.cohorts.models import ALL, load_history
from featurestore.evaluation import summary
from featurestore.evaluation.results import Gain
from featurestore.learning.metrics import METRICS
from featurestore.reporting import plots
from featurestore.reporting.document import Item
from featurestore.reporting.prose import capitalised
from featurestore.reporting.subject import Subject
from featurestore.tables import Cell, Share, Table, cell_text
from featurestore.tasks.classification import MANY_CLASSES
from featurestore.tasks.scores import Result, figure, span, title

_MOST_FOLDS, _MOST_BOXES, _MOST_CONFUSIONS = 12, 15, 20


def ranked_results(subject: Subject) -> Iterator[Item]:
    findings = subject.run.findings
    yield " ".join([*summary.verdict(findings), *findings.notes])
    yield summary.ranking(findings)
    if findings.winner and (len(findings.results) > 1 or summary.objections(findings)):
        yield summary.correction(findings, findings.winner)
    if findings.gain:
        yield _gain(findings.gain)
    if findings.development:
        yield summary.development(findings)
    yield from (f"{failure.configuration} failed: {failure.reason}" for failure in findings.failures)
    if not findings.request.positive:  # else they stand beside their curves
        yield from summary.breakdowns(findings, subject.result)


def _gain(gain: Gain) -> Table:
    metric, rivals = gain.over_images.metric, {"covariates": gain.over_covariates, "images": gain.over_images}
    rows: list[tuple[Cell, ...]] = [
        (f"the {name} alone", figure(metric, each.difference), span(each.interval, metric), each.p)
        for name, each in rivals.items()
    ]
    caption = (
        f"Both together less each alone, paired over groups; {'above' if METRICS[metric].sign > 0 else 'below'} 0 is "
        "better. The first is corrected for picking the best configuration. A p of 0.000 is under 0.001."
    )
    columns = "against", f"difference in {title(metric)}", "95% interval", "p"
    return Table(f"Paired gain: {gain.configuration}", columns, rows, caption)


def heatmap(subject: Subject) -> Iterator[Item]:
    metric = subject.run.findings.metric
    cells = {(f"{each.features} {each.select}".strip(), each.clf): each.score(metric) for each in subject.run.results}
    if len(cells) > 1:
        rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
        values = np.array([[cells.get((row, column), np.nan) for column in columns] for row in rows])
        texts = np.array([["" if np.isnan(x) else cell_text(figure(metric, x)) for x in row] for row in values])
        name = f"Features by model: {title(metric)}, the best darkest"
        yield plots.grid(name, values, texts, rows, columns, metric=METRICS[metric])


def confusions(subject: Subject) -> Iterator[Item]:
    if point := subject.result.operating_point:
        counts = np.array([[point.calls[name] for name in row] for row in (("tn", "fp"), ("fn", "tp"))])
        shares, sides = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1), ("negative", "positive")
        name = f"Calls at the threshold: {subject.result.name}"
        yield plots.grid(name, shares, np.char.mod("%g", counts), sides, sides, ("called", subject.portrayal.sought))
        return
    classes = subject.run.findings.classes
    if len(classes) > MANY_CLASSES:
        yield from _commonest_confusions(subject)
        return
    with_runners_up = subject.rank == 1 and len(classes) <= 6
    for result in subject.run.results[:3] if with_runners_up else [subject.result]:
        counts = np.array(result.confusion)
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        yield plots.grid(
            f"Confusion: {result.name}", shares, counts.astype(str), classes, classes, ("predicted", "true")
        )
    rows: list[tuple[Cell, ...]] = [
        (name, *counts) for name, counts in zip(classes, subject.result.confusion, strict=True)
    ]
    caption = "Rows are true classes and columns predicted ones, summed over folds and repeats."
    yield Table(f"Confusion: {subject.result.name}", ("true class", *classes), rows, caption)


def _commonest_confusions(subject: Subject) -> Iterator[Item]:
    """In place of a matrix that nobody could read."""
    tally, names = subject.run.scored, subject.run.findings.classes
    truth, predicted = tally.truth, tally.predicted[subject.rank - 1]
    pairs, counts = np.unique((truth * len(names) + predicted)[truth != predicted], return_counts=True)
    sizes, rows = np.bincount(truth), list[tuple[Cell, ...]]()
    for place in np.argsort(-counts, kind="stable")[:_MOST_CONFUSIONS]:
        true, taken_for = divmod(pairs[place], len(names))
        rows.append((names[true], names[taken_for], int(counts[place]), Share(counts[place] / sizes[true])))
    caption = (
        f"Summed over folds and repeats. They are {len(rows)} of the {len(pairs):,} kinds of mistake that were made; "
        "`--predictions` lists every one."
    )
    columns = "true class", "predicted", "times", "share of the true class"
    if rows:
        yield Table(f"Commonest confusions: {subject.result.name}", columns, rows, caption)


def classes(subject: Subject) -> Iterator[Item]:
    table = subject.run.findings.task.detail_table(subject.result)
    yield replace(table, caption=(table.caption + _own_calls(subject)).strip())


def _own_calls(subject: Subject) -> str:
    findings = subject.run.findings
    differ = bool(findings.request.at and findings.task.classes)
    return " These count the model's own calls, not those of the threshold." * differ


def spread(subject: Subject) -> Iterator[Item]:
    results, names = subject.run.results, _short_names(subject.run.results)
    metric = subject.run.findings.task.metrics[0]
    levels = {"fold": [each.folds for each in results], "repeat": [each.repeats for each in results]}
    if levels["fold"] == levels["repeat"]:
        del levels["fold"]
    for level, spreads in levels.items():
        if (count := len(spreads[0].values)) == 1:
            continue
        shown = count if count <= _MOST_FOLDS else 0
        rows: list[tuple[Cell, ...]] = [
            (
                name,
                *(
                    figure(metric, x)
                    for x in (each.mean, each.deviation, each.lowest, each.highest, *each.values[:shown])
                ),
            )
            for name, each in zip(names, spreads, strict=True)
        ]
        name = f"{capitalised(title(metric))} over {count:,} {level}s"
        best = zip(names[:_MOST_BOXES], spreads, strict=False)
        yield plots.spreads(name, {name: each.values for name, each in best}, METRICS[metric])
        headings = (f"{level} {number + 1}" for number in range(shown))
        yield Table(name, ("configuration", "mean", "deviation", "lowest", "highest", *headings), rows)


def _short_names(results: list[Result]) -> list[str]:
    """Without the features and selection, where all have the same."""
    shared = len({(each.features, each.select) for each in results}) == 1 < len(results)
    return [each.clf if shared else each.name for each in results]


def choices(subject: Subject) -> Iterator[Item]:
    results, metric = subject.run.results, subject.run.findings.task.metrics[0]
    for result in (each for each in results if each.chosen):
        name, chosen = f"Chosen on validation rows: {result.name}", [", ".join(each) for each in result.chosen]
        if len(chosen) > _MOST_FOLDS or len(chosen) != len(result.folds.values):
            yield Table(name, ("choice", "folds"), Counter(chosen).most_common())
            continue
        rivals = [each for each in results if (each.features, each.select) == (result.features, result.select)]
        rows = []
        for fold, (choice, score) in enumerate(zip(chosen, result.folds.values, strict=True)):
            best = max(rivals, key=lambda each: METRICS[metric].sign * each.folds.values[fold])
            rows.append((fold + 1, choice, figure(metric, score), best.clf, figure(metric, best.folds.values[fold])))
        caption = f"The best in hindsight is picked on the test rows, so its {title(metric)} is optimistic."
        yield Table(name, ("fold", "choice", title(metric), "best in hindsight", f"its {title(metric)}"), rows, caption)


def training(subject: Subject) -> Iterator[Item]:
    folds = [ALL] if subject.external else list(map(str, range(len(subject.run.arrays["fold"]))))
    models = {source.spec.model: source.spec.short_name for source in subject.sources.values() if source.spec.model}
    for model, name in models.items():
        histories = [load_history(subject.store, model, network) for network in folds]
        rows = [(n, Share(each.accuracy[-1]), each.loss[-1], each.seconds) for n, each in enumerate(histories, 1)]
        caption = "Accuracy and loss are on the training rows, as the last epoch went."
        yield Table(f"Training of {name}", ("fold", "training accuracy", "loss", "seconds"), rows, caption)
        if len(histories[0].loss) > 1:
            curves = {f"fold {n}": dict(enumerate(each.loss, 1)) for n, each in enumerate(histories[:_MOST_FOLDS], 1)}
            yield plots.lines(f"Learning curves of {name}", curves, "epoch", "training loss")
