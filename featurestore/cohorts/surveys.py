"""Reading the survey, and what to say where it or a feature set is missing."""

from collections.abc import Collection, Sequence

from featurestore.arrays import Array
from featurestore.datasets.dataset import Dataset, stacked
from featurestore.errors import MissingFeaturesError
from featurestore.specs import SURVEY
from featurestore.storage.hashes import Hashes
from featurestore.storage.store import Store


def survey(store: Store, parts: Sequence[Dataset], layer: str, hashes: Hashes) -> Array:
    """One layer of the survey for some images of `parts`."""
    try:
        return store.features[SURVEY].read(hashes, layer)
    except MissingFeaturesError as error:
        every = stacked(parts, "hash")
        require_survey(parts, {*error.missing, *every[~store.features[SURVEY].holds(every, check=False)]})
        raise


def require_survey(parts: Sequence[Dataset], missing: set[str]) -> None:
    """Refuse rows whose images are among those that the survey is `missing`."""
    for part in parts if missing else ():
        if own := missing.intersection(part["hash"]):
            raise not_extracted("The survey", part, own, SURVEY.cure(part.name))


def not_extracted(
    what: str, dataset: Dataset, missing: Collection[str], cure: str, verb: str = "extracted"
) -> MissingFeaturesError:
    total = len(set(dataset["hash"]))
    counts = f"{total - len(set(missing))} of {total} images"
    return MissingFeaturesError(f"{what} has not been {verb} for {dataset.name!r} ({counts}).\nRun: {cure}")
