"""What a pipeline found: a run for each step, and a second one where it was also scored as published."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from featurestore.evaluation.run import Run
from featurestore.learning.bootstrap import Interval
from featurestore.studies.pipeline import Pipeline, Step
from featurestore.tables import Cell, Table, Tabular
from featurestore.tasks.scores import Result, figure, span, title

OPTIMISTIC = "as published (optimistic)"


@dataclass(frozen=True)
class StepResult:
    step: Step
    run: Run
    as_published: Run | None
    training_seconds: float
    """What the run's networks took to train, whenever that was."""

    @property
    def metric(self) -> str:
        return self.run.findings.metric

    @property
    def rank(self) -> int:
        """Of the configuration that stands for the step."""
        return self._candidates()[0] + 1

    @property
    def result(self) -> Result:
        return self.run.result(self.rank)

    @cached_property
    def honest(self) -> tuple[float, Interval]:
        """The result's score, corrected where it was picked as the best of several candidates."""
        if len(candidates := self._candidates()) == 1:
            return self.result.score(self.metric), self.result.intervals[self.metric]
        return self.run.scoring.corrected(candidates)

    @property
    def optimistic(self) -> float | None:
        """The uncorrected winner on ungrouped folds."""
        return self.as_published.result().score(self.metric) if self.as_published else None

    @property
    def objections(self) -> list[str]:
        """Why the step's score should not be reported, as clauses."""
        winner, verdict = self.run.winner, self.run.findings.verdict
        if not (winner and verdict):
            return []
        is_winner = len(self._candidates()) == len(self.run.results)
        optimism = abs(self.result.score(self.metric) - self.honest[0])
        beats = winner.beats_baseline if is_winner else self.run.scoring.beats_baseline(self.rank - 1, optimism)
        return [*verdict.doubts, *["it is not shown to beat the baseline"] * (not beats)]

    def _candidates(self) -> list[int]:
        headline, results = self.step.outline.headline.replace(" ", ""), self.run.results
        return [place for place, each in enumerate(results) if each.clf == headline] or list(range(len(results)))


@dataclass(frozen=True, repr=False)
class Study(Tabular):
    """What a pipeline found, step by step."""

    pipeline: Pipeline
    dataset: str
    steps: list[StepResult]
    failures: list[str]
    extraction_seconds: float
    seconds: float
    files: tuple[Path, ...] = ()

    @property
    def caveats(self) -> list[str]:
        """What failed, what was grouped and what was left out, each said once."""
        findings = [each.run.findings for each in self.steps]
        return [*self.failures, *dict.fromkeys(text for each in findings for text in (each.grouping, *each.notes))]

    @property
    def objections(self) -> list[str]:
        """A sentence for each thing that speaks against some step's score."""
        doubted = defaultdict(list)
        for each in self.steps:
            for clause in each.objections:
                doubted[clause].append(each.step.name)
        return [
            f"Do not report {'any step' if len(names) == len(self.steps) else '; '.join(names)} as a finding: {clause}."
            for clause, names in doubted.items()
        ]

    def table(self) -> Table:
        steps, metrics = self.steps, " or ".join(dict.fromkeys(title(each.metric) for each in self.steps))
        columns: dict[str, list[Cell]] = {
            "step": [each.step.name for each in steps],
            "configuration": [each.result.name for each in steps],
            metrics: [figure(each.metric, each.honest[0]) for each in steps],
            "95% interval": [span(each.honest[1], each.metric) for each in steps],
        }
        caption = "Where a step picks the best of several, its score is corrected for that."
        if any(each.as_published for each in steps):
            columns[OPTIMISTIC] = [figure(each.metric, each.optimistic or 0) for each in steps]
            caption += " As published: ungrouped folds and the uncorrected winner."
        columns["baseline"] = [figure(each.metric, each.run.scoring.baseline(each.metric)) for each in steps]
        rows = list(zip(*columns.values(), strict=True))
        return Table(
            f"{self.pipeline.title}, on {self.dataset}", list(columns), rows, " ".join([caption, *self.objections])
        )

    def summary(self) -> list[Table | str]:
        lines = [*self.caveats, f"Took {self.seconds:,.1f} s.", *(f"Wrote {path}" for path in self.files)]
        return [self.table(), "\n".join(lines)]

    def to_json(self) -> dict[str, Any]:
        steps = [
            {
                "title": each.step.outline.title,
                "value": each.step.value,
                "metric": each.metric,
                "score": each.honest[0],
                "interval": each.honest[1],
                "objections": each.objections,
                "optimistic_score": each.optimistic,
                "training_seconds": each.training_seconds,
                "run": each.run.findings,
                "as_published": each.as_published and each.as_published.findings,
            }
            for each in self.steps
        ]
        totals = {"extraction_seconds": self.extraction_seconds, "seconds": self.seconds}
        head = {"pipeline": self.pipeline.title, "dataset": self.dataset, "files": list(map(str, self.files))}
        return head | {"steps": steps, "failures": self.failures} | totals
