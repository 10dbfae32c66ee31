"""The results paragraph, which takes the verdict's doubts wherever it is pasted."""

from collections.abc import Callable, Iterator

from featurestore.evaluation import summary
from featurestore.evaluation.results import Findings, Winner
from featurestore.expressions import parse_terms
from featurestore.learning.bootstrap import Interval
from featurestore.learning.measures.detection import OF_CALLS
from featurestore.reporting import prose
from featurestore.reporting.document import Item, Paragraph
from featurestore.reporting.subject import Subject
from featurestore.tables import cell_text
from featurestore.tasks.covariates import COVARIATES
from featurestore.tasks.scores import Measured, Result, figure, span, title
from featurestore.wording import counted

_MOST_NAMED = 8
_PLAIN = {
    "--no-groups lets it leak": "copies and patients were not kept to one side of the split",
    "--no-copies lets near-copies cross the split": "near-copies were not kept to one side of the split",
}


def stated_results(subject: Subject) -> Iterator[Item]:
    if winner := subject.run.winner:
        sentences = [*_scores(subject, winner), *_parts(subject), *_gain(subject), *_doubts(subject.run.findings)]
        yield Paragraph("Results", " ".join(sentences))


def _scores(subject: Subject, winner: Winner) -> Iterator[str]:
    findings, best = subject.run.findings, subject.run.results[0]
    tried, metric = len(findings.results), winner.metric
    which = f"The best of {tried:,} configurations" if tried > 1 else "The model"
    yield f"We scored {subject.scored}. {which} was {_described(subject, best)}."
    named = subject.portrayal.title
    whose = "Corrected for that choice, its" if tried > 1 else "Its"
    sentence = f"{whose} {named(metric)} was {_estimate(metric, winner.corrected, winner.corrected_interval)}"
    if winner.baseline is not None:
        beats = "which was better than" if winner.beats_baseline else "which was not shown to be better than"
        sentence += f", {beats} the {cell_text(figure(metric, winner.baseline))} of {findings.task.guessing(metric)}"
    yield f"{sentence}."
    uncorrected = "Without that correction, the" if tried > 1 else "The"
    if found := best.operating_point or best.diagnosis:
        own_area = ("auc",) * (metric != "auc")
        at = f"a threshold set for {demand}" if (demand := subject.portrayal.demand) else "the model's own calls"
        yield (
            f"For {subject.portrayal.sought}, {found.positives:,} were positive and {found.negatives:,} negative. "
            f"{uncorrected} {prose.series(_estimates(found, (*own_area, *OF_CALLS), title))}, with {at}."
        )
        yield summary.calls(findings, found)
    elif others := _estimates(best, tuple(each for each in findings.task.brief if each != metric), named):
        yield f"{uncorrected} {prose.series(others)}."


def _parts(subject: Subject) -> Iterator[str]:
    """A mean can hide a finding or a subgroup on which the model fails."""
    best, metric = subject.run.results[0], subject.run.findings.metric
    findings = {
        name: (best.per_class[name]["auc"] or 0, own["auc"]) for name, own in best.class_intervals.items() if own
    }
    subgroups = {
        name: (own.score(metric), own.intervals[metric]) for name, own in best.by.items() if metric in own.intervals
    }
    for kind, name, scores in ("finding", "auc", findings), ("subgroup", metric, subgroups):
        ranked = sorted(scores, key=scores.__getitem__)
        named = ranked if len(ranked) <= _MOST_NAMED else [ranked[0], ranked[-1]]
        if ranked[1:]:
            estimates = (
                f"{_estimate(name, *scores[each])} for {each.replace('=', ' ') or 'no value'}" for each in named
            )
            listing = f"was {prose.series(estimates)}" if named is ranked else f"ran from {' to '.join(estimates)}"
            yield f"By {kind}, the {title(name)} {listing}."


def _gain(subject: Subject) -> Iterator[str]:
    if gain := subject.run.findings.gain:
        both = next(each for each in subject.run.results if each.name == gain.configuration)
        which = "the combined model" if both is subject.run.results[0] else _described(subject, both)
        metric = subject.portrayal.title(gain.over_covariates.metric)
        verb = "improved" if gain.over_covariates.favours_first else "were not shown to improve"
        yield (
            f"The images {verb} on the covariates: the {metric} of {which} differed from "
            f"that of the covariates alone by {summary.spelt(gain.over_covariates)}, and from that of its images "
            f"alone by {summary.spelt(gain.over_images)}."
        )


def _doubts(findings: Findings) -> Iterator[str]:
    if not findings.verdict:
        yield "This estimate is from an early version of fstore, which found fewer copies and gave narrower intervals."
    elif doubts := findings.verdict.doubts:
        yield f"This estimate should not be taken as a finding: {'; '.join(_PLAIN.get(each, each) for each in doubts)}."
    for each in (each for each in findings.shortcuts if each.warning):
        yield (
            f"A probe that saw only the {each.cue} reached {cell_text(figure(each.metric, each.score))} in "
            f"{title(each.metric)}, so differences in the images' source may contribute."
        )
    if findings.tried_before:
        yield (
            f"The estimate is not corrected for {counted(findings.tried_before, 'other configuration')} that earlier "
            "analyses tried on this dataset."
        )


def _described(subject: Subject, result: Result) -> str:
    learner, groups = prose.learner_words(result.clf), subject.groups_of(result)
    if not groups:
        return f"{learner} on the covariates alone"
    terms = parse_terms(subject.run.findings.groups[name] for name in groups)
    words = f"{learner} on features from {prose.series(prose.feature_words(term, None) for term in terms)}"
    words += f", reduced by {prose.selection_words(result.select)}" if result.select else ""
    return words + ", joined with the covariates" * result.features.endswith(f"+{COVARIATES}")


def _estimates(scores: Measured, metrics: tuple[str, ...], named: Callable[[str], str]) -> list[str]:
    return [
        f"{named(each)} was {_estimate(each, scores.score(each), scores.intervals[each])}"
        for each in metrics
        if each in scores.intervals
    ]


def _estimate(metric: str, score: float, interval: Interval) -> str:
    return f"{cell_text(figure(metric, score))} (95% interval {cell_text(span(interval, metric))})"
