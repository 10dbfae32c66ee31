"""A run: one evaluation, with all that it takes to report or repeat it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from featurestore.arrays import Array, Indices, Texts
from featurestore.cohorts.folds import Role
from featurestore.errors import UsageError
from featurestore.evaluation import summary
from featurestore.evaluation.abridging import LIKELIEST
from featurestore.evaluation.results import Findings, Verdict, Winner
from featurestore.evaluation.scoring import Scoring
from featurestore.learning.tally import Tally
from featurestore.learning.targets import Prediction
from featurestore.storage.store import Store, StoreLike
from featurestore.tables import Table, Tabular
from featurestore.tasks.predictor import answer_columns, call_columns
from featurestore.tasks.scores import Result
from featurestore.wording import and_more

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True, eq=False, repr=False)
class Run(Tabular):
    """The scores, and the rows, folds and predictions behind them. docs/store-format.md lists the `arrays`."""

    findings: Findings
    arrays: Mapping[str, Array]

    @property
    def id(self) -> str:
        return self.findings.run

    @property
    def results(self) -> list[Result]:
        """Best first."""
        return self.findings.results

    @property
    def verdict(self) -> Verdict | None:
        """Whether the winner's score should be reported. Runs of the first release have none."""
        return self.findings.verdict

    @property
    def winner(self) -> Winner | None:
        return self.findings.winner

    def result(self, rank: int = 1) -> Result:
        if not 1 <= rank <= len(self.results):
            raise UsageError(f"Run {self.id} has {len(self.results)} scored configurations; there is no number {rank}.")
        return self.results[rank - 1]

    @cached_property
    def tally(self) -> Tally:
        """The predictions for images."""
        return tally_of(self.arrays)

    @cached_property
    def scored(self) -> Tally:
        """The predictions that the scores count: for images, or for the units of `score_by`."""
        scored = self.findings.task.by_unit(self.tally, self.findings.request.positive)
        return replace(scored, standings=self.arrays.get("standings"))

    @cached_property
    def scoring(self) -> Scoring:
        findings, request = self.findings, self.findings.request
        return Scoring(findings.task, self.scored, findings.metric, request.seed or 0, request.positive)

    def texts(self, column: str) -> Texts:
        return np.array([each.decode() for each in self.arrays[column]], object)

    def predictions(self) -> "pa.Table":
        """One row per test file or unit, repeat and configuration. A unit goes by the path of one of its images."""
        import pyarrow as pa

        tally, task, request = self.scored, self.findings.task, self.findings.request
        configurations = np.arange(len(self.results)).repeat(len(tally.rows))
        entries = np.tile(np.arange(len(tally.rows)), len(self.results))
        columns = {name: pa.array(self.texts(name)).take(tally.rows[entries]) for name in ("path", "hash")}
        columns["label"] = pa.array(task.spelt(tally.truth)).take(entries)
        columns |= {name: self.arrays[name][tally.folds[entries]] for name in ("repeat", "fold")}
        for name in "features", "select", "clf":
            columns[name] = pa.array([getattr(each, name) for each in self.results], pa.string()).take(configurations)
        columns |= self._answers() if tally.columns is None else self._abridged_answers()
        columns["group"] = pa.array(self.texts("patient")).take(tally.rows[entries])
        if "unit_name" in self.arrays:
            name = request.score_by if request.score_by not in columns else f"{request.score_by} (unit)"
            columns[name] = pa.array(self.texts("unit_name")).take(tally.rows[entries])
        return pa.table(columns)

    def _answers(self) -> dict[str, Array]:
        tally = self.scored
        answered = Prediction(tally.predicted.ravel(), tally.scores.reshape(tally.predicted.size, -1))
        thresholds = None if tally.thresholds is None else tally.thresholds.ravel()
        return answer_columns(self.findings.task, answered, self.findings.request.positive, thresholds)

    def _abridged_answers(self) -> dict[str, Array]:
        """The probabilities of the true class, the likeliest ones and any positive one."""
        tally, task = self.scored, self.findings.task
        columns = {"predicted": task.spelt(tally.predicted), "label_score": tally.scores_of(tally.truth)}
        falling = np.argsort(-tally.scores, axis=2, kind="stable")
        for rank in range(LIKELIEST):
            classes = tally.classes_at(falling[..., rank])
            columns |= {f"top{rank + 1}": task.spelt(classes), f"top{rank + 1}_score": tally.scores_of(classes)}
        if positive := self.findings.request.positive:
            columns[f"score_{positive}"] = probabilities = tally.scores_of(task.names.index(positive))
            columns |= {} if tally.thresholds is None else call_columns(probabilities, tally.thresholds)
        return {name: values.ravel() for name, values in columns.items()}

    def selected(self, rank: int = 1) -> Array:
        """(k, 3): the fold, feature group and column of each column that a configuration's selectors kept."""
        choices, result = [(each.features, each.select) for each in self.results], self.result(rank)
        kept: Array = self.arrays["kept"]
        own: Array = kept[kept[:, 0] == choices.index((result.features, result.select)), 1:]
        return own

    def table(self) -> Table:
        return summary.ranking(self.findings)

    def summary(self) -> list[Table | str]:
        return summary.overview(self.findings)

    def to_json(self) -> Findings:
        return self.findings

    def save(self, store: Store) -> None:
        packed, best = BytesIO(), self.results[0]
        np.savez(packed, **self.arrays)  # type: ignore[arg-type,unused-ignore]
        name = best.name + and_more(len(self.results) - 1)
        created, dataset = self.findings.created, self.findings.request.dataset
        meta = {"created": created, "dataset": dataset, "summary": name}
        request = self.findings.request
        metric = self.findings.metric if request.positive or request.covariates else self.findings.task.metrics[0]
        meta |= {"metric": metric, "score": getattr(best, metric)}
        store.runs.save(
            self.id, meta, {"run.json": msgspec.json.encode(self.findings), "arrays.npz": packed.getvalue()}
        )


def load_run(store: StoreLike, run: "str | Run" = "last") -> Run:
    """Open a stored run.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    run
        A `Run`, its id or the start of it, or `"last"` for your latest.

    Returns
    -------
    Run
        As `evaluate` returned it.

    Examples
    --------
    >>> import featurestore as fs
    >>> run = fs.load_run("store", "last")
    >>> predictions = run.predictions()
    """
    if isinstance(run, Run):
        return run
    record = Store.of(store).runs.load(run)
    findings = msgspec.json.decode(record.read("run.json"), type=Findings)
    arrays = dict(np.load(BytesIO(record.read("arrays.npz"))))
    if "patient" not in arrays:  # the first release knew classes alone, and scored whole groups
        findings = replace(findings, request=replace(findings.request, task="class"))
        arrays["patient"] = arrays["hash"][arrays["group"]]
        arrays |= {"unit": arrays["group"]} if findings.request.score_by == "group" else {}
    return Run(findings, arrays)


def tally_of(arrays: Mapping[str, Array]) -> Tally:
    folds, rows = np.nonzero(arrays["role"] == Role.TEST)

    def taken(name: str, places: Indices) -> Array | None:
        return arrays[name][..., places] if name in arrays else None

    own = arrays.get("truth", arrays["label"])[rows], arrays["group"][rows], arrays["repeat"][folds]
    extras = taken("unit", rows), taken("threshold", folds), taken("guess", folds)
    scores = arrays["scores" if "scores" in arrays else "abridged_scores"]
    return Tally(rows, *own, folds, arrays["predicted"], scores, *extras, arrays.get("abridged_classes"))
