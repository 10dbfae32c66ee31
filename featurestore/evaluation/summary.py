"""A run's results as tables and sentences, for the terminal, notebooks and reports alike."""

from featurestore.evaluation.results import Findings, Result, Winner
from featurestore.learning.bootstrap import Interval
from featurestore.requests import listed
from featurestore.tables import Cell, Share, Span, Table, cell_text
from featurestore.wording import counted

TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "macro_f1": "macro F1",
    "g_mean": "G-mean",
    "mcc": "MCC",
    "auc": "AUC",
}
_LONG = 60
_BRIEF = ("accuracy", "balanced_accuracy", "macro_f1", "auc")


def figure(metric: str, value: float) -> float:
    return value if metric in ("mcc", "auc") else Share(value)


def span(interval: Interval, metric: str = "accuracy") -> Span:
    return Span(*(figure(metric, end) for end in interval))


def overview(findings: Findings) -> list[Table | str]:
    if not findings.results:
        return []
    best = findings.results[0]
    parts: list[Table | str] = [ranking(findings, brief=True), class_table(best)]
    parts += [breakdown(findings, best)] if best.by else []
    return [*parts, "\n".join([*verdict(findings), f"Saved as run {findings.run}."])]


def ranking(findings: Findings, brief: bool = False) -> Table:
    request, results = findings.request, findings.results
    metric = request.rank_by
    others = [
        name for name in (_BRIEF if brief else TITLES) if name != metric and getattr(results[0], name) is not None
    ]
    columns: dict[str, list[Cell]] = {
        "#": list(range(1, len(results) + 1)),
        "features": [each.features for each in results],
        "select": [each.select for each in results],
        "clf": [each.clf for each in results],
        TITLES[metric]: [figure(metric, each.score(metric)) for each in results],
        "95% interval": [span(each.intervals[metric], metric) for each in results],
        **{TITLES[name]: [figure(name, each.score(name)) for each in results] for name in others},
        "baseline": [Share(each.baseline) for each in results],
        "seconds": [each.seconds for each in results],
        "tied": ["=" if each.tied_with_winner and len(results) > 1 else "" for each in results],
    }
    columns = {name: cells for name, cells in columns.items() if any(cell != "" for cell in cells)}
    captions = ["= marks what cannot be told apart from the best (paired 95% interval)."] if "tied" in columns else []
    captions += ["The baseline is that of accuracy."] * (metric != "accuracy")
    captions += [] if brief else objections(findings)
    if len(features := set(map(str, columns["features"]))) == 1 and len(common := features.pop()) > _LONG:
        del columns["features"]
        captions.append(f"The features are {common}.")
    return Table(protocol(findings), list(columns), list(zip(*columns.values(), strict=True)), " ".join(captions))


def protocol(findings: Findings) -> str:
    request = findings.request
    dataset, external = (str(name).rpartition("@")[0] for name in (request.dataset, request.test_dataset))
    scheme = f"{request.cv} folds" if str(request.cv).isdigit() else str(request.cv)
    words = [f"{findings.images:,} images", f"{len(findings.classes)} classes"]
    if external and findings.scored:
        scored = counted(findings.scored, request.score_by)
        words = [words[1], f"trained on {counted(findings.trained, 'image')}", f"scored on {scored} of {external}"]
    else:
        words.append(f"tested on {external}" if external else scheme)
    if request.repeats != 1:
        words.append(f"{request.repeats} repeats")
    if request.score_by == "group":
        words.append("scored by group")
    return f"{dataset}: {', '.join(words)}"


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
    return f"{whose} {TITLES[winner.metric]} is {cell_text(score)} ({cell_text(ends)})."


def correction(findings: Findings, winner: Winner) -> Table:
    """The verdict as a table, for the formats that hold nothing else."""
    metric, best = winner.metric, findings.results[0]
    scores = figure(metric, best.score(metric)), figure(metric, winner.corrected)
    columns = "configuration", f"{TITLES[metric]} as picked", "corrected", "95% interval", "verdict"
    against = objections(findings)
    row = best.name, *scores, span(winner.corrected_interval, metric), "doubtful" if against else "report"
    return Table("Corrected winner", columns, [row], " ".join(against))


def class_table(result: Result) -> Table:
    rows: list[tuple[Cell, ...]] = [
        (name, *(None if value is None else figure(metric, value) for metric, value in scores.items()))
        for name, scores in [*result.per_class.items(), ("mean", result.class_means)]
    ]
    headings = [{"f1": "F1", "auc": "AUC"}.get(name, name) for name in result.class_means]
    return Table(f"By class: {result.name}", ("class", *headings), rows)


def breakdown(findings: Findings, result: Result) -> Table:
    rows = [
        (
            value or "(none)",
            each.images,
            Share(each.accuracy),
            span(each.accuracy_interval),
            Share(each.balanced_accuracy),
            Share(each.baseline),
        )
        for value, each in result.by.items()
    ]
    column, unit = " and ".join(dict.fromkeys(listed(findings.request.by or ()))), f"{findings.request.score_by}s"
    return Table(
        f"By {column}: {result.name}",
        (column, unit, "accuracy", "95% interval", "balanced accuracy", "baseline"),
        rows,
    )
