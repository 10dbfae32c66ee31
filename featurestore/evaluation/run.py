"""A run: one evaluation, with all that it takes to report or repeat it."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from featurestore.arrays import Array, Texts
from featurestore.cohorts.folds import Role
from featurestore.errors import UsageError
from featurestore.evaluation import summary
from featurestore.evaluation.results import Findings, Result, Verdict, Winner
from featurestore.evaluation.scoring import Tally
from featurestore.storage.store import Store, StoreLike
from featurestore.tables import Table, Tabular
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
        """The predictions that the scores count: for images, or for groups under `score_by="group"`."""
        return self.tally.counted_by(self.findings.request.score_by)

    def texts(self, column: str) -> Texts:
        return np.array([each.decode() for each in self.arrays[column]], object)

    def predictions(self) -> "pa.Table":
        """One row per test file, repeat and configuration, with a score per class."""
        import pyarrow as pa

        tally, classes = self.tally, pa.array(self.findings.classes)
        configurations = np.arange(len(self.results)).repeat(len(tally.rows))
        rows, folds = (np.tile(values, len(self.results)) for values in (tally.rows, tally.folds))
        columns = {name: pa.array(self.texts(name)).take(rows) for name in ("path", "hash")}
        columns["label"] = classes.take(self.arrays["label"][rows])
        columns |= {name: self.arrays[name][folds] for name in ("repeat", "fold")}
        for name in "features", "select", "clf":
            columns[name] = pa.array([getattr(each, name) for each in self.results], pa.string()).take(configurations)
        columns["predicted"] = classes.take(tally.predicted.ravel())
        return pa.table(columns | score_columns(self.findings.classes, tally.scores))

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
        meta = {"created": created, "dataset": dataset, "summary": name, "score": best.accuracy}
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
    return Run(findings, dict(np.load(BytesIO(record.read("arrays.npz")))))


def tally_of(arrays: Mapping[str, Array]) -> Tally:
    folds, rows = np.nonzero(arrays["role"] == Role.TEST)
    own = arrays["label"][rows], arrays["group"][rows], arrays["repeat"][folds]
    return Tally(rows, *own, folds, arrays["predicted"], arrays["scores"])


def score_columns(classes: tuple[str, ...], scores: Array) -> dict[str, Any]:
    return {f"score_{name}": scores[..., place].ravel() for place, name in enumerate(classes)}
