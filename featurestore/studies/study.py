"""What a pipeline found: a run for each step, and a second one where it was also scored as published."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from featurestore.evaluation.results import Result
from featurestore.evaluation.run import Run
from featurestore.evaluation.summary import TITLES, figure, span
from featurestore.learning.bootstrap import Interval
from featurestore.studies.pipeline import Pipeline, Step
from featurestore.tables import Cell, Share, Table, Tabular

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
        return self.step.request.rank_by

    @property
    def rank(self) -> int:
        """Of the configuration that stands for the step."""
        return self._candidates()[0] + 1

    @property
    def result(self) -> Result:
        return self.run.result(self.rank)

    @property
    def honest(self) -> tuple[float, Interval]:
        """The named classifier's score, or the corrected winner's where there was a choice."""
        if len(self._candidates()) > 1 and self.run.winner:
            return self.run.winner.corrected, self.run.winner.corrected_interval
        return self.result.score(self.metric), self.result.intervals[self.metric]

    @property
    def optimistic(self) -> float | None:
        """The uncorrected winner on ungrouped folds."""
        return self.as_published.result().score(self.metric) if self.as_published else None

    def _candidates(self) -> list[int]:
        headline, results = self.step.outline.headline.replace(" ", ""), self.run.results
        return [place for place, each in enumerate(results) if each.clf == headline] or list(range(len(results)))


@dataclass(frozen=True, repr=False)
class Study(Tabular):
    pipeline: Pipeline
    dataset: str
    steps: list[StepResult]
    failures: list[str]
    extraction_seconds: float
    seconds: float
    files: tuple[Path, ...] = ()

    def table(self) -> Table:
        published = any(each.as_published for each in self.steps)
        metrics = dict.fromkeys(TITLES[each.metric] for each in self.steps)
        rows: list[list[Cell]] = []
        for each in self.steps:
            (score, interval), optimistic = each.honest, each.optimistic
            rows.append([each.step.name, each.result.name, figure(each.metric, score), span(interval, each.metric)])
            rows[-1] += [optimistic and figure(each.metric, optimistic)] * published + [Share(each.result.baseline)]
        columns = [
            "step",
            "configuration",
            " or ".join(metrics),
            "95% interval",
            *[OPTIMISTIC] * published,
            "baseline",
        ]
        caption = "Where a step picks the best of several, its score is corrected for that."
        caption += " As published: ungrouped folds and the uncorrected winner." * published
        return Table(f"{self.pipeline.title}, on {self.dataset}", columns, rows, caption)

    def summary(self) -> list[Table | str]:
        lines = [
            *dict.fromkeys(each.run.findings.grouping for each in self.steps),
            f"Took {self.seconds:,.1f} s.",
        ]
        return [self.table(), "\n".join([*lines, *(f"Wrote {path}" for path in self.files)])]

    def to_json(self) -> dict[str, Any]:
        steps = [
            {
                "title": each.step.outline.title,
                "value": each.step.value,
                "metric": each.metric,
                "score": each.honest[0],
                "interval": each.honest[1],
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
