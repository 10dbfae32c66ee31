"""A run's results as tables and sentences, for the terminal, notebooks and reports alike."""

from collections.abc import Sequence

from featurestore.cohorts.units import GROUP, IMAGE
from featurestore.datasets.numbers import without_edges
from featurestore.evaluation.results import Findings, Gain, Winner
from featurestore.learning.bootstrap import Difference
from featurestore.learning.measures.detection import OF_CALLS, OF_SCORES
from featurestore.learning.metrics import METRICS
from featurestore.requests import listed
from featurestore.tables import Cell, Table, cell_text
from featurestore.tasks.classification import MANY_CLASSES
from featurestore.tasks.scores import Diagnosis, Measured, Result, figure, span, title
from featurestore.wording import counted

_LONG, _FEW_ROWS = 60, 11
_PAIRS = "AUC counts only the pairs that share a fold, and a small subgroup has few."


def overview(findings: Findings) -> list[Table | str]:
    if not findings.results:
        return []
    best = findings.results[0]
    parts: list[Table | str] = [development(findings)] if findings.development else []
    # At a threshold, the scores of the classifier's own calls would only confuse.
    details = [] if best.operating_point and findings.task.classes else [findings.task.detail_table(best)]
    if len(best.per_class) > MANY_CLASSES and findings.task.classes:
        details = [each.shortened(_FEW_ROWS, "`fstore report`") for each in details]
    parts += [ranking(findings, brief=True), *details, *diagnosis(findings, best), *breakdowns(findings, best)]
    return [*parts, "\n".join([*verdict(findings), f"Saved as run {findings.run}."])]


def ranking(findings: Findings, brief: bool = False) -> Table:
    captions = [] if brief else objections(findings)
    return _ranked(findings, findings.results, protocol(findings), brief, captions)


def development(findings: Findings) -> Table:
    """The ranking that picked what an external test scored."""
    name = f"{str(findings.request.dataset).rpartition('@')[0]}: picking a configuration in folds of the training rows"
    return _ranked(findings, findings.development, name, True, ["Only the best was tested."])


def _ranked(findings: Findings, results: Sequence[Result], name: str, brief: bool, remarks: list[str]) -> Table:
    metric, task = findings.metric, findings.task
    shown = task.brief if brief else task.metrics
    others = [each for each in shown if each != metric and getattr(results[0], each) is not None]
    columns: dict[str, list[Cell]] = {
        "#": list(range(1, len(results) + 1)),
        "features": [each.features for each in results],
        "select": [each.select for each in results],
        "clf": [each.clf for each in results],
        title(metric): [figure(metric, each.score(metric)) for each in results],
        "95% interval": [span(each.intervals[metric], metric) for each in results],
        **{title(other): [figure(other, each.score(other)) for each in results] for other in others},
        "baseline": [figure(task.baseline_metric, each.baseline) for each in results],
        "seconds": [each.seconds for each in results],
        "tied": ["=" if each.tied_with_winner and len(results) > 1 else "" for each in results],
    }
    columns = {name: cells for name, cells in columns.items() if any(cell != "" for cell in cells)}
    captions = ["= marks what cannot be told apart from the best (paired 95% interval)."] if "tied" in columns else []
    captions += [f"The baseline is that of {title(task.baseline_metric)}."] * (metric != task.baseline_metric)
    if findings.request.positive and len(task.names) > 1 + bool(task.classes):
        captions.append(f"AUC is that of {findings.request.positive} against the rest.")
    if findings.request.at and findings.task.classes:
        captions.append("Accuracy and the like are of the classifier's own calls, not of those at the threshold.")
    if covariates := findings.request.covariates:
        captions.append(f"The covariates are {', '.join(covariates)}.")
    captions += remarks
    if len(features := set(map(str, columns["features"]))) == 1 and len(common := features.pop()) > _LONG:
        del columns["features"]
        captions.append(f"The features are {common}.")
    return Table(name, list(columns), list(zip(*columns.values(), strict=True)), " ".join(captions))


def protocol(findings: Findings) -> str:
    request = findings.request
    dataset, external = (str(name).rpartition("@")[0] for name in (request.dataset, request.test_dataset))
    scheme = f"{request.cv} folds" if str(request.cv).isdigit() else str(request.cv)
    subject = findings.task.subject + (f" of {request.target[0]}" if request.target and findings.task.classes else "")
    words = [f"{findings.images:,} images", subject]
    if external and findings.scored:
        scored = counted(findings.scored, unit(findings))
        words = [words[1], f"trained on {counted(findings.trained, 'image')}", f"scored on {scored} of {external}"]
    else:
        words.append(f"tested on {external}" if external else scheme)
    if request.repeats != 1:
        words.append(f"{request.repeats} repeats")
    if request.score_by != IMAGE:
        count = f" ({findings.scored:,})" if findings.scored and not external else ""
        words.append(f"scored by {findings.unit}{count}")
    if request.pool:
        words.append(f"{request.pool} pooling")
    return f"{dataset}: {', '.join(words)}"


def unit(findings: Findings) -> str:
    """What is counted."""
    return findings.unit if findings.request.score_by in (IMAGE, GROUP) else "unit"


def verdict(findings: Findings) -> list[str]:
    """What a reader must know beside the table."""
    if findings.verdict or not findings.winner:
        return [findings.grouping, *(findings.verdict.sentences if findings.verdict else ())]
    return [findings.grouping, headline(findings, findings.winner), *objections(findings)]


def objections(findings: Findings) -> list[str]:
    """What must go wherever the table goes: a sentence, unless the score is endorsed."""
    if not findings.verdict:
        return ["This run is from fstore 0.1, which found fewer copies and gave narrower intervals. Evaluate it again."]
    reasons = "; ".join(findings.verdict.doubts) or "it is not shown to beat the baseline"
    return [] if findings.verdict.endorsed else [f"Do not report the best score as a finding: {reasons}."]


def headline(findings: Findings, winner: Winner) -> str:
    score, ends = figure(winner.metric, winner.corrected), span(winner.corrected_interval, winner.metric)
    tried = len(findings.results)
    whose = f"Corrected for being the best of {tried:,}, the winner's" if tried > 1 else "The"
    return f"{whose} {title(winner.metric)} is {cell_text(score)} ({cell_text(ends)})."


def correction(findings: Findings, winner: Winner) -> Table:
    """The verdict as a table, for the formats that hold nothing else."""
    metric, best = winner.metric, findings.results[0]
    scores = figure(metric, best.score(metric)), figure(metric, winner.corrected)
    columns = "configuration", f"{title(metric)} as picked", "corrected", "95% interval", "verdict"
    against = objections(findings)
    row = best.name, *scores, span(winner.corrected_interval, metric), "doubtful" if against else "report"
    return Table("Corrected winner", columns, [row], " ".join(against))


def gain_sentence(gain: Gain) -> str:
    adds = "add" if gain.over_covariates.favours_first else "are not shown to add"
    return (
        f"The images {adds} to the covariates: in {title(gain.over_covariates.metric)}, {gain.configuration} differs "
        f"from the covariates alone by {spelt(gain.over_covariates)}, and from its images alone by "
        f"{spelt(gain.over_images)}."
    )


def spelt(difference: Difference) -> str:
    is_share, numbers = METRICS[difference.metric].is_share, (difference.difference, *difference.interval)
    gap, low, high = (
        "+" * (each >= 0) + (f"{100 * each:.2f}" if is_share else cell_text(figure(difference.metric, each)))
        for each in numbers
    )
    p = "p < 0.001" if difference.p < 0.001 else f"p = {difference.p:.3f}"
    return f"{gap}{' points' * is_share} ({low} to {high}, {p})"


def diagnosis(findings: Findings, result: Result) -> list[Table]:
    """Under `--positive`; at the threshold of `--at`, if there is one."""
    if not (found := result.operating_point or result.diagnosis):
        return []
    rows = [(title(metric), *_with_interval(found, metric)) for metric in (*OF_CALLS, *OF_SCORES)]
    counts = f"{found.positives:,} {unit(findings)}s are positive and {found.negatives:,} negative."
    how = "The calls are the classifier's own."
    if found.threshold is not None:
        mean = " on average" * (len(result.folds.values) > 1)
        how = f"The threshold for {findings.request.at} comes from training rows, and is {found.threshold:.3g}{mean}."
    name = f"{_sought(findings)} against the rest: {result.name}"
    return [Table(name, ("metric", "score", "95% interval"), rows, f"{counts} {calls(findings, found)} {how}")]


def calls(findings: Findings, found: Diagnosis) -> str:
    words = "{tp} true positives, {fp} false positives, {fn} false negatives and {tn} true negatives"
    counts = {name: f"{count:,.1f}".removesuffix(".0") for name, count in found.calls.items()}
    repeats = findings.request.repeats or 1
    start = f"On average over the {repeats} repeats, there" if repeats > 1 else "There"
    return f"{start} were {words.format(**counts)}."


def breakdowns(findings: Findings, result: Result) -> list[Table]:
    """The scores of each value of `--by`, and then its diagnosis."""
    if not result.by:
        return []
    metric, task = findings.metric, findings.task
    column = " and ".join(dict.fromkeys(map(without_edges, listed(findings.request.by or ()))))
    others = [each for each in task.brief[:2] if each != metric]
    rows: list[list[Cell]] = [
        [
            *(value or "(none)", each.images, *_with_interval(each, metric)),
            *(figure(other, getattr(each, other)) for other in others),
            figure(task.baseline_metric, each.baseline),
        ]
        for value, each in result.by.items()
    ]
    headings = column, f"{unit(findings)}s", title(metric), "95% interval", *map(title, others), "baseline"
    pairs = _PAIRS * (len(result.folds.values) > 1)
    is_own = not (result.operating_point and task.classes)
    tables = [Table(f"By {column}: {result.name}", headings, rows, pairs * (metric == "auc"))] * is_own
    diagnoses = {value: found for value, each in result.by.items() if (found := each.operating_point or each.diagnosis)}
    for metrics in (OF_CALLS, OF_SCORES) if diagnoses else ():
        rows = [
            [value or "(none)", each.positives, each.negatives, *(c for m in metrics for c in _with_interval(each, m))]
            for value, each in diagnoses.items()
        ]
        names = [heading for each in metrics for heading in (title(each), f"{title(each)} interval")]
        name = f"{_sought(findings)} by {column}, {'calls' if metrics is OF_CALLS else 'scores'}: {result.name}"
        tables.append(Table(name, (column, "positives", "negatives", *names), rows, pairs * ("auc" in metrics)))
    return tables


def _sought(findings: Findings) -> str:
    """The positive class, with the column that it is a value of."""
    request = findings.request
    column = f"{without_edges(request.target[0])} = " if request.target and findings.task.classes else ""
    return f"{column}{request.positive}"


def _with_interval(scores: Measured, metric: str) -> tuple[Cell, Cell]:
    """A slice of the first release has only the interval of its accuracy."""
    bounds = scores.intervals.get(metric) or getattr(scores, f"{metric}_interval", None)
    return figure(metric, getattr(scores, metric)), span(bounds, metric)
