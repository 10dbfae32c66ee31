"""The parts of a report that show a run's scores."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from featurestore.cohorts.models import ALL, load_history
from featurestore.evaluation import summary
from featurestore.learning import metrics
from featurestore.reporting import plots
from featurestore.reporting.document import Item
from featurestore.reporting.subject import Subject
from featurestore.tables import Cell, Share, Table
from featurestore.tasks.scores import Result, title

_MOST_FOLDS, _MOST_BOXES = 12, 15


def ranked_results(subject: Subject) -> Iterator[Item]:
    findings = subject.run.findings
    yield " ".join([*summary.verdict(findings), *findings.notes])
    yield summary.ranking(findings)
    if findings.winner and (len(findings.results) > 1 or summary.objections(findings)):
        yield summary.correction(findings, findings.winner)
    yield from (f"{failure.configuration} failed: {failure.reason}" for failure in findings.failures)
    yield from summary.breakdowns(findings, subject.result)


def heatmap(subject: Subject) -> Iterator[Item]:
    metric = subject.run.findings.metric
    cells = {(f"{each.features} {each.select}".strip(), each.clf): each.score(metric) for each in subject.run.results}
    if len(cells) > 1:
        rows, columns = (list(dict.fromkeys(names)) for names in zip(*cells, strict=True))
        values = np.array([[cells.get((row, column), np.nan) for column in columns] for row in rows])
        texts = np.where(np.isnan(values), "", np.char.mod("%.1f", 100 * values))
        yield plots.grid(f"Features by classifier: {title(metric)} x 100", values, texts, rows, columns)


def confusions(subject: Subject) -> Iterator[Item]:
    classes = subject.run.findings.classes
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


def classes(subject: Subject) -> Iterator[Item]:
    yield subject.run.findings.task.detail_table(subject.result)


def roc_plot(subject: Subject) -> Iterator[Item]:
    tally, result = subject.run.scored, subject.result
    findings, scores = subject.run.findings, tally.scores[subject.rank - 1]
    folds = tally.repeats if findings.scoring == 1 else tally.folds
    curves = {
        f"{name} (AUC {area:.3f})": metrics.roc(tally.truth == place, scores[:, place], folds)
        for place, name in enumerate(findings.classes)
        if (area := result.per_class.get(name, {}).get("auc")) is not None and (tally.truth != place).any()
    }
    yield plots.roc_curves(f"ROC: {result.name}", curves) if curves else "No fold tests two classes, so none is drawn."


def spread(subject: Subject) -> Iterator[Item]:
    results, names = subject.run.results, _short_names(subject.run.results)
    levels = {"fold": [each.folds for each in results], "repeat": [each.repeats for each in results]}
    if levels["fold"] == levels["repeat"]:
        del levels["fold"]
    for level, spreads in levels.items():
        if (count := len(spreads[0].values)) == 1:
            continue
        shown = count if count <= _MOST_FOLDS else 0
        rows: list[tuple[Cell, ...]] = [
            (name, *map(Share, (each.mean, each.deviation, each.lowest, each.highest, *each.values[:shown])))
            for name, each in zip(names, spreads, strict=True)
        ]
        name = f"Accuracy over {count:,} {level}s"
        best = zip(names[:_MOST_BOXES], spreads, strict=False)
        yield plots.spreads(name, {name: each.values for name, each in best})
        headings = (f"{level} {number + 1}" for number in range(shown))
        yield Table(name, ("configuration", "mean", "deviation", "lowest", "highest", *headings), rows)


def _short_names(results: list[Result]) -> list[str]:
    """Without the features and selection, where all have the same."""
    shared = len({(each.features, each.select) for each in results}) == 1 < len(results)
    return [each.clf if shared else each.name for each in results]


def choices(subject: Subject) -> Iterator[Item]:
    results = subject.run.results
    for result in (each for each in results if each.chosen):
        name, chosen = f"Chosen on validation rows: {result.name}", [", ".join(each) for each in result.chosen]
        if len(chosen) > _MOST_FOLDS:
            yield Table(name, ("choice", "folds"), Counter(chosen).most_common())
            continue
        rivals = [each for each in results if (each.features, each.select) == (result.features, result.select)]
        rows = []
        for fold, (choice, accuracy) in enumerate(zip(chosen, result.folds.values, strict=True)):
            best = max(rivals, key=lambda each: each.folds.values[fold])
            rows.append((fold + 1, choice, Share(accuracy), best.clf, Share(best.folds.values[fold])))
        caption = "The best in hindsight is picked on the test rows, so its accuracy is optimistic."
        yield Table(name, ("fold", "choice", "accuracy", "best in hindsight", "its accuracy"), rows, caption)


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
