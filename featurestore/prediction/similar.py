"""`similar`: the stored images nearest to a given one."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from featurestore.cohorts.cohort import readable
from featurestore.cohorts.models import ALL
from featurestore.cohorts.outdated import outdated_notes
from featurestore.errors import UsageError
from featurestore.evaluation.sources import find
from featurestore.expressions import parse_sum
from featurestore.feedback import note
from featurestore.learning.statistics import Block, Design, scaled
from featurestore.learning.targets import Classes
from featurestore.prediction.new_features import NewFeatures, layers_of
from featurestore.prediction.newcomers import Loose, Newcomers
from featurestore.storage.store import Store, StoreLike
from featurestore.tables import Table, Tabular


@dataclass(frozen=True)
class Neighbour:
    path: str
    label: str
    distance: float
    """The root mean square difference of the standardised features: 0 for a copy, about 1.4 for a stranger."""


@dataclass(frozen=True, repr=False)
class Similar(Tabular):
    """The `neighbours` of an image, nearest first."""

    image: str
    dataset: str
    neighbours: list[Neighbour]

    def table(self) -> Table:
        rows = [(each.path, each.label, each.distance) for each in self.neighbours]
        return Table(f"Nearest to {self.image} in {self.dataset}", ("path", "label", "distance"), rows)


def similar(
    store: StoreLike, image: str | Path | Loose, features: str, *, dataset: str | None = None, top: int = 10
) -> Similar:
    """List the images of a dataset that are nearest to one, in the distance that `knn` uses.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`. Nothing is written to it.
    image
        An image file, a file's bytes, a PIL image or an array.
    features
        Stored feature groups, where `+` concatenates.
    dataset
        `NAME` or `NAME@VERSION`, which is needed where the store has several datasets.
    top
        How many to list.

    Returns
    -------
    Similar
        The `neighbours`, nearest first, each with its path, label and distance.

    Examples
    --------
    >>> import featurestore as fs
    >>> fs.similar("store", "xrays/covid/person1-0.png", "hog", top=3).neighbours[0].path
    'covid/person1-0.png'
    """
    store = Store.of(store)
    query = Newcomers.of(image)
    if top < 1 or len(query.rows) != 1:
        raise UsageError("similar takes one image, and a --top of 1 or more.")
    rows, specs = readable(store, store.datasets.load(dataset), []), store.features.specs()
    sources = [source.of_network(ALL, specs) for source in find(store, parse_sum(features), rows)]
    stored = [Block(source.read(store, [rows])) for source in sources]
    used = [spec for source in sources for spec in source.specs]
    ((_, matrices),) = NewFeatures(list(map(layers_of, sources)), store, used).of(query, {})
    for text in outdated_notes(store, [rows], used):
        note(text)
    design = Design(stored, Classes(np.zeros(len(rows), int)), "standard")
    gaps = design.rows() - np.hstack(scaled(list(map(Block, matrices)), design.scalers))
    distances = np.sqrt(np.vecdot(gaps, gaps) / design.p)
    nearest = np.argsort(distances, kind="stable")[:top]
    return Similar(
        str(image) if isinstance(image, str | Path) else "the image",
        rows.name,
        [Neighbour(rows["path"][i], rows["label"][i], float(distances[i])) for i in nearest],
    )
