"""A study as a document: its steps side by side, then each one's own sections."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from featurestore.reporting import plots
from featurestore.reporting.document import Document, Item, Paragraph, Plot, Section
from featurestore.reporting.prose import capitalised
from featurestore.reporting.report import sections
from featurestore.reporting.subject import Subject
from featurestore.storage.store import Store
from featurestore.studies.study import OPTIMISTIC, StepResult, Study
from featurestore.tables import Cell, Table, cell_text
from featurestore.tasks.scores import Result, Spread, figure, span, title

_MOST_SPLITS, _MOST_FOLD_PLOTS = 12, 4


def document(store: Store, study: Study) -> Document:
    overview: list[Item] = [study.pipeline.about, study.table(), *study.caveats, *_trends(study)]
    parts = [
        Section("Overview", list(filter(None, overview))),
        Section("Scores by split", list(_errors(study))),
        Section("Time", [_times(study)]),
    ]
    for each in study.steps:
        own = sections(Subject(store, each.run, each.rank), each.step.outline.show)
        items = [item for section in own for item in section.items]
        if items:
            items = [*_headline(each), *items, *_beside_published(each)]
            parts.append(Section(each.step.name, [_titled(item, each) for item in items]))
    parts += sections(Subject(store, study.steps[0].run), ["audit"])
    return Document(f"{study.pipeline.title}, on {study.dataset}", [part for part in parts if part.items])


def _headline(each: StepResult) -> Iterator[Item]:
    if each.step.outline.headline.replace(" ", "") == each.result.clf and len(each.run.results) > 1:
        score = cell_text(figure(each.metric, each.honest[0]))
        yield (
            f"This step's {title(each.metric)} is {score}, that of {each.result.clf}, which the pipeline named in "
            "advance. The corrected winner is the figure to report only if you pick the top row instead."
        )


def _titled(item: Item, each: StepResult) -> Item:
    """Steps have tables and figures of the same name, which must be told apart outside the page too."""
    return (
        replace(item, title=f"{item.title} ({each.step.name})") if isinstance(item, Table | Plot | Paragraph) else item
    )


def _trends(study: Study) -> Iterator[Item]:
    """The score against the setting that steps go through, and against the fold."""
    varied = [each for each in study.steps if each.step.outline.each]
    series: dict[tuple[str, str], dict[str, dict[object, float]]] = defaultdict(lambda: defaultdict(dict))
    by_fold: dict[tuple[str, str], dict[str, dict[object, float]]] = defaultdict(dict)
    for each in varied:
        outline, value = each.step.outline, str(each.step.value)
        series[title(each.metric), outline.each][outline.title][value] = each.honest[0]
        if len(each.result.repeats.values) == 1 and len(folds := each.result.folds.values) > 1:
            by_fold[title(_spread_metric(each)), f"{outline.each} {value}"][outline.title] = dict(enumerate(folds, 1))
    for (metric, setting), curves in series.items():
        if any(len(points) > 1 for points in curves.values()):
            yield plots.lines(f"{capitalised(metric)} by {setting}", curves, setting, metric)
    for (metric, name), curves in list(by_fold.items())[:_MOST_FOLD_PLOTS]:
        yield plots.lines(f"{capitalised(metric)} by fold at {name}", curves, "fold", metric)


def _spread_metric(each: StepResult) -> str:
    return each.run.findings.task.metrics[0]


def _errors(study: Study) -> Iterator[Item]:
    """A table for each metric that the steps' tasks give by split. Accuracy shows as its error, as in the papers."""
    for metric in dict.fromkeys(map(_spread_metric, study.steps)):
        steps = [each for each in study.steps if _spread_metric(each) == metric]
        name = f"Test {'error' if metric == 'accuracy' else title(metric)} of each split"
        yield from _error_table(name, metric, [(each.step.name, _splits(each.result)) for each in steps])
        published = [(each.step.name, _splits(each.as_published.result())) for each in steps if each.as_published]
        yield from _error_table(f"{name}, {OPTIMISTIC}", metric, published)


def _splits(result: Result) -> Spread:
    return result.repeats if len(result.repeats.values) > 1 else result.folds


def _error_table(name: str, metric: str, spreads: Sequence[tuple[str, Spread]]) -> Iterator[Table]:
    if not spreads:
        return
    shown = max((len(each.values) for _, each in spreads if len(each.values) <= _MOST_SPLITS), default=0)
    rows: list[list[Cell]] = []
    for step, each in spreads:
        mean, *errors = (figure(metric, 1 - x if metric == "accuracy" else x) for x in (each.mean, *each.values))
        deviation = figure(metric, each.deviation) if len(errors) > 1 else None
        cells = [errors[split] if split < len(errors) else None for split in range(shown)]
        rows.append([step, len(errors), mean, deviation, *cells])
    yield Table(name, ["step", "splits", "mean", "deviation", *map(str, range(1, shown + 1))], rows)


def _times(study: Study) -> Table:
    rows: list[tuple[Cell, ...]] = [("Extraction", study.extraction_seconds, None, None)]
    rows += [(each.step.name, None, each.training_seconds or None, each.run.findings.seconds) for each in study.steps]
    caption = (
        f"The whole study took {study.seconds:,.1f} s. Training is summed over the folds' networks, which may have "
        "run side by side or in an earlier study; steps that share a network show its time again."
    )
    return Table("Seconds per stage", ("stage", "extraction", "training", "evaluation"), rows, caption)


def _beside_published(each: StepResult) -> Iterator[Item]:
    if each.as_published:
        metric = each.metric
        optimistic = {result.name: figure(metric, result.score(metric)) for result in each.as_published.results}
        rows = [
            (
                result.name,
                figure(metric, result.score(metric)),
                span(result.intervals[metric], metric),
                optimistic.get(result.name),
            )
            for result in each.run.results
        ]
        yield Table("Grouped and ungrouped folds", ("configuration", title(metric), "95% interval", OPTIMISTIC), rows)
