"""What may be concluded from a run, in plain words."""

from collections.abc import Iterator

import msgspec

from featurestore.auditing.shortcuts import Shortcut
from featurestore.cohorts.copies.known import NOT_SEARCHED
from featurestore.errors import DamageError
from featurestore.evaluation.results import Findings, Result, Verdict, Winner
from featurestore.evaluation.summary import TITLES, figure, headline
from featurestore.storage.records import Record
from featurestore.storage.store import Store
from featurestore.tables import cell_text
from featurestore.wording import counted

FEW_GROUPS, FEW_GROUPS_IN_A_CLASS = 10, 5
_UNEVEN = 1.2
"""The commonest class, as a multiple of an equal share."""


def judge(findings: Findings, winner: Winner, doubts: list[str]) -> Verdict:
    """`doubts` are the reasons, known from the rows and folds alone, for which no score of them should be reported."""
    best = findings.results[0]
    rivals = [each for each in findings.shortcuts if _does_as_well(each, best)] if winner.beats_baseline else []
    doubts = [*doubts, *_too_few(winner), *(f"the {each.cue} alone could explain it" for each in rivals)]
    sentences = [f"{headline(findings, winner)} {_baseline(winner)}"]
    if winner.beats_baseline and findings.request.groups and NOT_SEARCHED not in doubts:
        sentences.append(_shortcuts(findings.shortcuts, rivals, best))
    if doubts:
        sentences.append(f"Do not report this figure as it stands: {'; '.join(doubts)}.")
    elif winner.beats_baseline:
        sentences.append("This is the figure to report, with its interval.")
    else:
        sentences.append("Do not report this figure as a success.")
        if winner.metric == "accuracy" and best.baseline > _UNEVEN / len(best.per_class):
            sentences.append("The classes differ in size, so --rank-by balanced_accuracy or auc may tell more.")
    if findings.tried_before:
        sentences.append(
            f"Earlier runs tried {counted(findings.tried_before, 'other configuration')} on this dataset, for which "
            "the figure is not corrected. If you chose among them, put them all in one run."
        )
    return Verdict(bool(winner.beats_baseline and not doubts), doubts, sentences)


def _baseline(winner: Winner) -> str:
    score = cell_text(figure(winner.metric, winner.baseline or 0))
    how = "always naming the commonest class" if winner.metric == "accuracy" else "guessing"
    beats = "beats" if winner.beats_baseline else "is not shown to beat"
    return f"That {beats} the baseline of {score}, the {TITLES[winner.metric]} of {how}."


def _too_few(winner: Winner) -> Iterator[str]:
    groups, rarest = winner.groups or 0, winner.rarest_class_groups or 0
    if groups < FEW_GROUPS or rarest < FEW_GROUPS_IN_A_CLASS:
        yield (
            f"it rests on {counted(groups, 'independent group')}, and the rarest class on {rarest:,}. With so few, "
            "cross-validation is biased downward, even below chance, so a low score does not show that nothing can be "
            "learnt, and a high one may not hold for others"
        )


def _does_as_well(shortcut: Shortcut, best: Result) -> bool:
    """Whether it reaches the winner's interval. A probe may skip rare classes, so each is measured from its chance."""
    chance, lowest = 1 / max(len(best.per_class), 2), best.intervals["balanced_accuracy"][0]
    return shortcut.skill > 0 and shortcut.skill >= (lowest - chance) / (1 - chance)


def _shortcuts(shortcuts: list[Shortcut], rivals: list[Shortcut], best: Result) -> str:
    if not shortcuts:
        return "There are too few unrelated images to probe for shortcuts."
    strongest = max(shortcuts, key=lambda each: each.skill)
    scores = f"{strongest.balanced_accuracy:.1%} balanced accuracy, against the winner's {best.balanced_accuracy:.1%}"
    if rivals:
        return f"A probe that sees only the {strongest.cue} does as well, within that interval: {scores}."
    warning = " That is still far above chance, so the classes may differ in source." if strongest.warning else ""
    return f"No shortcut probe does as well. The best sees only the {strongest.cue}, and gets {scores}.{warning}"


class _Tried(msgspec.Struct):
    features: str
    select: str
    clf: str


class _Trials(msgspec.Struct):
    """As much of a run's `Findings` as says what it tried."""

    results: list[_Tried]
    groups: dict[str, str]


def tried_before(store: Store, findings: Findings) -> int:
    """How many configurations, other than this run's, the stored runs scored on any version of its dataset."""

    def tried(run: _Trials | Findings) -> set[tuple[frozenset[str], str, str]]:
        return {
            (frozenset(run.groups.get(name, name) for name in each.features.split("+")), each.select, each.clf)
            for each in run.results
        }

    def read(record: Record) -> _Trials:
        try:
            return msgspec.json.decode(record.read("run.json"), type=_Trials)
        except DamageError:  # `verify` reports it
            return _Trials([], {})

    dataset = str(findings.request.dataset).rpartition("@")[0]
    records = [record for record in store.runs.sound() if record.dataset == dataset]
    return len(set().union(*map(tried, store.root.map(read, records))) - tried(findings))
