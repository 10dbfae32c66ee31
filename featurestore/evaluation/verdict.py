"""What may be concluded from a run, in plain words."""

from collections.abc import Iterator

import msgspec

from featurestore.auditing.shortcuts import MAX_CLASSES, Shortcut
from featurestore.errors import DamageError
from featurestore.evaluation.results import Findings, Verdict, Winner
from featurestore.evaluation.summary import gain_sentence, headline
from featurestore.learning.metrics import METRICS
from featurestore.storage.records import Record
from featurestore.storage.store import Store
from featurestore.tables import cell_text
from featurestore.tasks.covariates import COVARIATES
from featurestore.tasks.scores import Result, figure, span, title
from featurestore.wording import counted

FEW_GROUPS, FEW_GROUPS_IN_A_CLASS = 10, 5
_UNEVEN = 1.2
"""The commonest class, as a multiple of an equal share."""


def judge(findings: Findings, winner: Winner, doubts: list[str]) -> Verdict:
    """`doubts` are the reasons, known from the rows and folds alone, for which no score of them should be reported."""
    best = findings.results[0]
    rivals = [each for each in findings.shortcuts if _does_as_well(each, best)] if winner.beats_baseline else []
    doubts = [*doubts, *_too_few(findings, winner), *(f"the {each.cue} alone could explain it" for each in rivals)]
    sentences = [f"{headline(findings, winner)} {_baseline(findings, winner)}"]
    if winner.beats_baseline and findings.request.groups:
        if findings.shortcuts:
            sentences.append(_shortcuts(findings.shortcuts, rivals, best))
        else:
            doubts.append("it could not be probed for shortcuts")
    if doubts:
        sentences.append(f"Do not report this figure as it stands: {'; '.join(doubts)}.")
    elif winner.beats_baseline:
        sentences.append("This is the figure to report, with its interval.")
    else:
        sentences.append("Do not report this figure as a success.")
        if winner.metric == "accuracy" and best.baseline > _UNEVEN / len(best.per_class):
            sentences.append("The classes differ in size, so --rank-by balanced_accuracy or auc may tell more.")
    if findings.gain:
        sentences.append(gain_sentence(findings.gain))
    if findings.tried_before:
        sentences.append(
            f"Earlier runs tried {counted(findings.tried_before, 'other configuration')} on this dataset, for which "
            "the figure is not corrected. If you chose among them, put them all in one run."
        )
    return Verdict(bool(winner.beats_baseline and not doubts), doubts, sentences)


def _baseline(findings: Findings, winner: Winner) -> str:
    score = cell_text(figure(winner.metric, winner.baseline or 0))
    how = findings.task.guessing(winner.metric)
    beats = "beats" if winner.beats_baseline else "is not shown to beat"
    return f"That {beats} the baseline of {score}, the {title(winner.metric)} of {how}."


def _too_few(findings: Findings, winner: Winner) -> Iterator[str]:
    groups, rarest = winner.groups or 0, winner.rarest_class_groups
    if groups < FEW_GROUPS or (rarest is not None and rarest < FEW_GROUPS_IN_A_CLASS):
        kind = "class" if findings.task.classes else "finding"
        bias = ", and a low one may come of cross-validation's own bias, even below chance"
        yield (
            f"it rests on {counted(groups, 'independent group')}, "
            + ("" if rarest is None else f"and the rarest {kind} on {rarest:,}, ")
            + f"so a high score may not hold for others{'' if findings.request.test_dataset else bias}"
        )


def _does_as_well(shortcut: Shortcut, best: Result) -> bool:
    """Whether it reaches the winner's interval. A probe may skip rare classes, so each is measured from its chance."""
    chance = shortcut.chance if shortcut.balanced_accuracy is None else 1 / max(len(best.per_class), 2)
    lowest = best.intervals.get(shortcut.metric, (chance,))[0]
    return shortcut.skill > 0 and shortcut.skill >= (lowest - chance) / (1 - chance)


def _shortcuts(shortcuts: list[Shortcut], rivals: list[Shortcut], best: Result) -> str:
    strongest = max(shortcuts, key=lambda each: each.skill)
    metric = strongest.metric
    form, unlike = ".1%" if METRICS[metric].is_share else ".3f", "images" if best.accuracy is None else "classes"
    among = f" among {MAX_CLASSES} classes at most" * (unlike == "classes" and len(best.per_class) > MAX_CLASSES)
    scores = f"{strongest.score:{form}} {title(metric)}{among}, against the winner's {best.score(metric):{form}}"
    if rivals:
        return (
            f"A probe that sees only the {strongest.cue} gets {scores} "
            f"({cell_text(span(best.intervals[metric], metric))}). The {unlike} may come from different sources, "
            "or patients that were not named may cross the split."
        )
    warning = f" That is still far above chance, so the {unlike} may differ in source." if strongest.warning else ""
    return f"No shortcut probe does as well. The best sees only the {strongest.cue}, and gets {scores}.{warning}"


class _Tried(msgspec.Struct):
    features: str
    select: str
    clf: str


class _Aimed(msgspec.Struct):
    target: tuple[str, ...] = ()


class _Trials(msgspec.Struct):
    """As much of a run's `Findings` as says what it tried."""

    results: list[_Tried]
    groups: dict[str, str]
    request: _Aimed
    development: list[_Tried] = []


def tried_before(store: Store, findings: Findings) -> int:
    """How many configurations, other than this run's, the stored runs scored on its target and dataset."""

    def tried(run: _Trials | Findings) -> set[tuple[frozenset[str], str, str]]:
        results: list[_Tried | Result] = [*run.results, *run.development]
        return {
            (frozenset(run.groups.get(name, name) for name in each.features.split("+")), each.select, each.clf)
            for each in results
            if run.request.target == findings.request.target and COVARIATES not in each.features.split("+")
        }

    def read(record: Record) -> _Trials:
        try:
            return msgspec.json.decode(record.read("run.json"), type=_Trials)
        except DamageError:  # `verify` reports it
            return _Trials([], {}, _Aimed())

    dataset = str(findings.request.dataset).rpartition("@")[0]
    records = [record for record in store.runs.sound() if record.dataset == dataset]
    return len(set().union(*map(tried, store.root.map(read, records))) - tried(findings))
