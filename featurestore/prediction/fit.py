"""`fit`: one of a run's configurations as a file that needs no store."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from featurestore.errors import UsageError
from featurestore.evaluation.refit import refit
from featurestore.evaluation.run import Run, load_run
from featurestore.expressions import parse_terms
from featurestore.extraction.kits import with_weights
from featurestore.extractors.extractor import Kit
from featurestore.extractors.networks.weights import RANDOM
from featurestore.extractors.portable import packed_networks
from featurestore.feedback import note
from featurestore.learning.classifiers.foreign import is_foreign
from featurestore.learning.classifiers.knn import Neighbours
from featurestore.learning.classifiers.svm import KernelMargins
from featurestore.learning.kernels import Kernel
from featurestore.prediction.fitted import FeatureGroup, FittedModel, file_kinds
from featurestore.prediction.model_file import write_tree
from featurestore.prediction.new_features import is_computable, layers_of
from featurestore.prediction.novelty import FEWEST_GROUPS, envelopes_of, sample_of
from featurestore.reporting.outputs import suffix_of, writing
from featurestore.storage.store import Store, StoreLike
from featurestore.tables import Summarised, Table
from featurestore.wording import size_text

MODEL_FORMATS = (".fstore", ".onnx")


@dataclass(frozen=True, repr=False)
class Fitted(Summarised):
    """What `fit` wrote."""

    file: str
    bytes: int
    configuration: str
    classes: tuple[str, ...]
    """Or the findings, or the name of the number."""
    training_vectors: int
    """How many the file holds, as k-NN and kernels must; with several such models in it, the most that one has."""
    needs: list[str]
    """The columns that new images must come with."""
    notes: list[str]

    def summary(self) -> list[Table | str]:
        kept = (
            f"It holds {self.training_vectors:,} training vectors, because k-NN and kernels compare new images with "
            "them. Whoever has the file can test whether an image was among them, and may recover its look. Share it "
            "as you would the images, or fit a linear classifier such as lda."
        )
        lines = [
            f"Wrote {self.file} ({size_text(self.bytes)}): {self.configuration}.",
            kept if self.training_vectors else "It holds no image, path, patient or training vector.",
            f"New images must come with: {', '.join(self.needs)}." * bool(self.needs),
        ]
        return ["\n".join(filter(None, [*lines, *self.notes]))]


def fit(store: StoreLike, run: str | Run, out: str | Path, *, config: int = 1) -> Fitted:
    """Refit one of a run's configurations on all of the run's rows, and write it as one file.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`. Nothing is written to it.
    run
        A `Run`, its id or the start of it, or `"last"` for your latest.
    out
        A `.fstore` file, for `predict` and `load_model`; or a `.onnx` file, for ONNX Runtime alone.
    config
        The configuration's number in the run's table; by default the winner.

    Returns
    -------
    Fitted
        The file, and how many `training_vectors` it holds.

    Examples
    --------
    >>> import featurestore as fs
    >>> fs.fit("store", "last", "xrays.fstore").training_vectors
    0
    """
    store, as_graph = Store.of(store).for_reading(), suffix_of(out, MODEL_FORMATS) == ".onnx"
    run = load_run(store, run)
    if is_foreign(name := run.result(config).clf):
        raise UsageError(
            f"{name} is a scikit-learn object, which only a pickle could hold. Choose a configuration with one of "
            f"fstore's classifiers by --config N, or predict from the store: fstore predict {run.id} IMAGES"
        )
    model = _spare(refitted(store, run, config))
    kits = [with_weights(store, Kit(spec)) for spec in model.specs if is_computable(spec)]
    model = replace(model, name=_without_paths(model.name, run), networks=packed_networks(kits))
    with writing(out) as draft:
        if as_graph:
            from featurestore.prediction.onnx_model import joined

            draft.write_bytes(joined(model))
        else:
            write_tree(model, file_kinds(), draft)
    vectors = max((len(each.norms) for each in _parts(model) if isinstance(each, Kernel | Neighbours)), default=0)
    notes = ["A graph cannot flag unfamiliar images; a .fstore file does."] if as_graph else list(_wants(model))
    return Fitted(str(out), Path(out).stat().st_size, model.name, model.classes, vectors, model.needs, notes)


def refitted(store: Store, run: str | Run, config: int = 1, clf: Any = None) -> FittedModel:
    """It carries no network, and so takes weights from the store."""
    found = refit(store, load_run(store, run), config, clf)
    for text in found.notes:
        note(text)
    groups = tuple(FeatureGroup(number, layers_of(source)) for number, source in found.sources.items())
    cohort, sources = found.cohort, found.sources.values()
    sample = cohort.take(sample_of(len(cohort), [source.width(store, cohort.rows) for source in sources]))
    envelopes = envelopes_of([source.read(store, sample.parts) for source in sources], sample.groups) if groups else ()
    if groups and not envelopes:
        note(f"It takes {FEWEST_GROUPS} patients or unrelated images to tell unfamiliar ones, so none will be flagged.")
    return FittedModel(found.name, found.predictor, groups, envelopes)


def _without_paths(name: str, run: Run) -> str:
    """A run may call features by the path of the graph that made them."""
    for term in sorted(parse_terms(list(run.findings.groups)), key=lambda term: -len(term.name)):
        name = name.replace(term.name, term.stem)
    return name


def _wants(model: FittedModel) -> Iterator[str]:
    """What the file will need beyond itself."""
    for name in dict.fromkeys(spec.name for spec in model.specs if not is_computable(spec)):
        yield f"fstore cannot compute {name}, so `predict` needs a --store that has the new images' vectors."
    for network in (each for each in model.networks if not each.graph):
        spec = network.specs[0]
        download = "" if network.weights or spec.weights == RANDOM else ", and will download its weights"
        yield f"{spec.name} does not export to ONNX, so `predict` will start slowly, in torch{download}."


def _parts(tree: Any) -> Iterator[Any]:
    yield tree
    if is_dataclass(tree) or isinstance(tree, tuple):
        for each in tree if isinstance(tree, tuple) else (getattr(tree, field.name) for field in fields(tree)):
            yield from _parts(each)


def _spare(tree: Any) -> Any:
    """A sweep's machines share all training rows. In a file, each keeps only its support vectors."""
    if isinstance(tree, KernelMargins):
        rows = tree.support.rows
        return replace(tree, kernel=tree.kernel.take(rows), support=replace(tree.support, rows=np.arange(len(rows))))
    if is_dataclass(tree) and not isinstance(tree, type):
        return replace(tree, **{each.name: _spare(getattr(tree, each.name)) for each in fields(tree) if each.init})
    return tuple(map(_spare, tree)) if type(tree) is tuple else tree
