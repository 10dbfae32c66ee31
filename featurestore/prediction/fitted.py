"""A fitted model: all that lies between an image and its answer, in memory or in a `.fstore` file."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import featurestore.tasks.posing  # noqa: F401  (so that `file_kinds` finds every task)
from featurestore.arrays import Array, Indices, Matrix
from featurestore.cohorts.units import GROUP, IMAGE, unit_keys
from featurestore.datasets.dataset import Dataset
from featurestore.datasets.numbers import are_unknown
from featurestore.errors import DataError, UsageError
from featurestore.extraction.jobs import skipped_files
from featurestore.extractors.backbones import MAX_SIZE
from featurestore.extractors.extractor import Engine
from featurestore.extractors.portable import Portable
from featurestore.feedback import note
from featurestore.images.revisions import REVISION
from featurestore.learning.pooling import members, pool_rows
from featurestore.prediction.model_file import read_tree
from featurestore.prediction.new_features import Layer, NewFeatures, in_parts, is_computable
from featurestore.prediction.newcomers import Newcomers, NewImages, is_of_a_file
from featurestore.prediction.novelty import Envelope, novelty
from featurestore.prediction.predicted import Predicted
from featurestore.reporting.outputs import ROW_FORMATS, suffix_of, write_rows
from featurestore.requests import Labelling, Tables
from featurestore.specs import Spec
from featurestore.storage.store import Store, StoreLike
from featurestore.tasks.predictor import Predictor
from featurestore.wording import counted, examples


@dataclass(frozen=True)
class FeatureGroup:
    number: int
    """What the predictor calls it."""
    layers: tuple[Layer, ...]


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel:
    """One configuration of a run, fitted on all of its rows. `load_model` reads it from a file."""

    name: str
    predictor: Predictor
    groups: tuple[FeatureGroup, ...]
    envelopes: tuple[Envelope, ...]
    """One for each group, or none where there were too few training images."""
    networks: tuple[Portable, ...] = ()
    decoder: int = REVISION

    def __repr__(self) -> str:
        return f"<FittedModel {self.name}: {self.predictor.task.subject}>"

    @property
    def classes(self) -> tuple[str, ...]:
        """Or the findings, or the name of the number."""
        return self.predictor.task.names

    @property
    def specs(self) -> list[Spec]:
        return list(dict.fromkeys(layer.spec for group in self.groups for layer in group.layers))

    @property
    def needs(self) -> list[str]:
        """The columns that new images must come with: any covariates, and that of any units."""
        names = [*(each.name for each in self.predictor.covariates), self.predictor.score_by]
        return list(dict.fromkeys(names[:-1] if self.predictor.score_by == IMAGE else names))

    def predict(
        self,
        images: NewImages,
        *,
        labels: Tables = None,
        path_column: str | None = None,
        group_column: str | None = None,
        pattern: str | None = None,
        columns: Mapping[str, Any] | None = None,
        store: StoreLike | None = None,
        out: str | Path | None = None,
    ) -> Predicted:
        """Give the model's answers for new images. Its networks stay loaded from call to call.

        Parameters
        ----------
        images
            Any images that `add` takes; a file's bytes, a PIL image or an array; or a list of any of these.
        labels, path_column, group_column, pattern
            As for `add`: where the covariates, patients or slides are, for a model that `needs` them.
        columns
            The same by name, each as one value for all the images or as one for each. Patients are `"group"`.
        store
            One whose vectors are read where it has them. Only imported features and those of Python code need it.
        out
            A file to write as well: `.csv` or `.parquet`.

        Returns
        -------
        Predicted
            A table of the predictions, any probabilities, and which images are unlike those that it trained on.

        Examples
        --------
        >>> import featurestore as fs
        >>> from PIL import Image
        >>> model = fs.load_model(fs.fit("store", "last", "xrays.fstore").file)
        >>> model.predict(Image.new("L", (64, 64))).columns["unfamiliar"].tolist()
        [True]
        """
        if out is not None:
            suffix_of(out, ROW_FORMATS)
        if self.decoder != REVISION:
            note("Another version of fstore fitted this model, and may have read deep or transparent files otherwise.")
        how = Labelling(labels=labels, path_column=path_column, group_column=group_column, pattern=pattern)
        unmet = [name for name in self.needs if name not in (columns or {})]
        unmet += [GROUP] if self.needs and (labels or pattern) else []  # a slide is named within its patient
        newcomers = Newcomers.of(images, how, unmet).with_columns(columns or {})
        self._check_covariates(rows := newcomers.rows)
        units, unreadable = self._units(rows), dict[str, str]()
        groups, stored = [group.layers for group in self.groups], [] if store is None else self.specs
        features = NewFeatures(groups, Store.of(store or Store()), stored, self.networks, self._engines)
        parts = features.of(newcomers, unreadable, in_parts(units))
        firsts, answers = _in_order([self._answers(rows, units, *part) for part in parts])
        table = self._names(rows := rows.take(firsts)) | answers
        predicted = Predicted(self.name, self.classes, rows, table, skipped_files(newcomers.rows, unreadable))
        if len(strangers := rows["path"][answers["unfamiliar"]] if self.envelopes else ()):
            note(
                f"{len(strangers):,} of {len(rows):,} look unlike any that the model trained on: "
                f"{examples(strangers)}. Do not trust their predictions, however sure they are."
            )
        if out is not None:
            write_rows(predicted.to_arrow(), out)
        return predicted

    @property
    def needs_a_store(self) -> bool:
        return not all(map(is_computable, self.specs))

    @cached_property
    def _engines(self) -> dict[Spec, Engine]:
        return {}

    def _check_covariates(self, rows: Dataset) -> None:
        for name, kinds in ((each.name, each.kinds) for each in self.predictor.covariates):
            if name not in rows.columns or (unknown := are_unknown(rows[name], kinds)).all():
                raise _lacking(f"takes {name} as a covariate", name, "--labels TABLE")
            if unknown.any():
                note(f"{name} is unknown, and taken as usual, for {counted(int(unknown.sum()), 'image')}.")

    def _units(self, rows: Dataset) -> Indices:
        """An image that names no unit is one by itself."""
        alone, column = np.arange(len(rows)), self.predictor.score_by
        if column == IMAGE or len(rows) == 1:
            return alone
        if (unnamed := rows.columns.get(column, np.full(len(rows), "", object)) == "").all():
            what, option = ("patient", " --group-column COLUMN") if column == GROUP else (column, "")
            raise _lacking(f"gives one answer for each {what}", column, f"--labels TABLE{option}")
        if unnamed.any():
            paths = rows["path"][unnamed]
            note(f"No {column} is known for {counted(len(paths), 'image')}, so each stands alone: {examples(paths)}.")
        keys = unit_keys([rows], column)
        return np.where(unnamed, len(rows) + alone, np.unique(keys, return_inverse=True)[1])

    def _answers(
        self, rows: Dataset, units: Indices, part: Indices, matrices: Sequence[Matrix]
    ) -> tuple[Indices, dict[str, Array]]:
        """The first row of each of a part's units, and their columns."""
        once = np.sort(members(units[part], np.unique(rows["path"][part], return_inverse=True)[1])[0])
        if len(once) < len(part):  # a table may list a unit's image once for each lesion
            part, matrices = part[once], [each[once] for each in matrices]
        own = np.unique(units[part], return_inverse=True)[1]
        numbered = {group.number: matrix for group, matrix in zip(self.groups, matrices, strict=True)}
        firsts, columns = self.predictor(numbered, rows.take(part).columns, own)
        if self.predictor.score_by != IMAGE:
            columns = {"images": np.bincount(own)} | columns
        if self.envelopes:
            distances = pool_rows(novelty(self.envelopes, matrices), own)
            columns |= {"novelty": distances, "unfamiliar": distances > 1}
        return part[firsts], columns

    def _names(self, rows: Dataset) -> dict[str, Array]:
        names = {"path": rows["path"], "hash": np.array([key * is_of_a_file(key) for key in rows["hash"]], object)}
        units = () if self.predictor.score_by == IMAGE else (GROUP, self.predictor.score_by)
        return names | {name: rows[name] for name in units if name in rows.columns}


def _in_order(parts: Sequence[tuple[Indices, Mapping[str, Array]]]) -> tuple[Indices, dict[str, Array]]:
    order = (firsts := np.concatenate([own for own, _ in parts])).argsort()
    return firsts[order], {name: np.concatenate([columns[name] for _, columns in parts])[order] for name in parts[0][1]}


def _lacking(need: str, column: str, option: str) -> UsageError:
    return UsageError(
        f"This model {need}, but the new images come without. Give it with {option}, with "
        f"--pattern '(?P<{column}>...)', or in Python with columns={{{column!r}: [...]}}."
    )


def file_kinds() -> Iterator[type]:
    """What a model file may hold: these few, and the dataclasses of `learning` and `tasks`, which are plain values."""
    yield from (FittedModel, FeatureGroup, Layer, Spec, Envelope, Portable)
    for name, module in list(sys.modules.items()):
        if name.startswith(("featurestore.learning.", "featurestore.tasks.")) and not name.endswith(".foreign"):
            classes = (each for each in vars(module).values() if isinstance(each, type) and is_dataclass(each))
            yield from (each for each in classes if each.__module__ == name)


def load_model(path: str | Path) -> FittedModel:
    """Open a file that `fit` wrote. Nothing in it is unpickled or run as Python.

    Parameters
    ----------
    path
        A `.fstore` file.

    Returns
    -------
    FittedModel
        Its `predict` takes paths, bytes, PIL images and arrays, and needs no store.

    Examples
    --------
    >>> import featurestore as fs
    >>> fitted = fs.fit("store", "last", "xrays.fstore")
    >>> fs.load_model("xrays.fstore").predict("new-xrays").columns["predicted"].tolist()
    ['covid', 'normal']
    """
    if str(path).lower().endswith(".onnx"):
        raise UsageError(f"{path} is for ONNX Runtime. For fstore itself, run: fstore fit RUN --out MODEL.fstore")
    if not isinstance(model := read_tree(path, file_kinds()), FittedModel):
        raise DataError(f"{path} holds no model. Name a .fstore file that `fstore fit` wrote.")
    if any(spec.size > MAX_SIZE for spec in (*model.specs, *(own for each in model.networks for own in each.specs))):
        raise DataError(f"{path} is damaged: it asks for images of over {MAX_SIZE} pixels. Run `fstore fit` again.")
    return model
