"""`rm`: remove a feature set, dataset or run."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from featurestore.errors import MissingFeaturesError, UsageError, unknown
from featurestore.expressions import parse_terms
from featurestore.specs import Spec
from featurestore.storage.root import Root
from featurestore.storage.store import Store, StoreLike
from featurestore.tables import Summarised, Table
from featurestore.wording import size_text

_AREAS = ("datasets", "features", "links", "models", "runs")
_VERSION = "dataset version"


@dataclass(frozen=True)
class Removable:
    kind: str
    name: str
    detail: str
    store: str
    key: str


@dataclass(frozen=True)
class Removal(Summarised):
    """What `rm` would remove, or has removed."""

    items: list[Removable]
    removed: bool = False

    def summary(self) -> list[Table | str]:
        rows = [(item.kind, item.name, item.detail) for item in self.items]
        return [Table("Removed" if self.removed else "To be removed", ("kind", "name", "detail"), rows)]


def rm(
    store: StoreLike, what: str, *, dataset: str | None = None, yes: bool | Callable[[Removal], bool] = False
) -> Removal:
    """Say what removing a feature set, dataset or run would take away, and remove it if `yes`.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    what
        A feature group, a dataset, `NAME@VERSION`, a run, or a key that `verify` names.
    dataset
        Refuses features that any other dataset uses too.
    yes
        True to remove, or a function that is shown the plan and answers. By default nothing is removed.

    Returns
    -------
    Removal
        The `items`, and whether they were `removed`.

    Examples
    --------
    >>> import featurestore as fs
    >>> fs.rm("store", "hog").removed
    False
    >>> fs.rm("store", "hog", yes=True).removed
    True
    """
    store = Store.of(store)
    store.root.require()
    plan = Removal(_items(store, what, dataset))
    if not (yes(plan) if callable(yes) else yes):
        return plan
    for item in plan.items:
        if item.kind == _VERSION:
            name, _, version = item.name.rpartition("@")
            store.datasets.remove(name, version)
        else:
            Root(item.store).delete(item.key)
    return replace(plan, removed=True)


def _items(store: Store, what: str, dataset: str | None) -> list[Removable]:
    if "/" in what:
        return _by_key(store, what.rstrip("/"))
    meanings = [items for items in (list(_dataset(store, what)), list(_run(store, what))) if items]
    if family := _family(store, what):
        meanings.append(list(_features(store, family, dataset)))
    if len(meanings) > 1:
        names = (items[0].name if items[0].kind == "features" else items[0].key for items in meanings)
        raise UsageError(f"{what!r} names several things. Give one of: {', '.join(names)}")
    if not meanings:
        known = {*store.datasets.names(), *(spec.name for spec in store.features.specs()), *store.runs.ids()}
        raise UsageError(unknown("feature set, dataset or run", what, known))
    return meanings[0]


def _by_key(store: Store, key: str) -> list[Removable]:
    parent, _, name = key.rpartition("/")
    if parent.partition("/")[0] not in _AREAS or name not in store.root.names(parent):
        raise UsageError(f"The store has nothing to remove at {key!r}. `fstore ls` shows what it holds.")
    if found := re.fullmatch(r"datasets/([^/]+)/([^/]+)\.parquet", key):
        return list(_version(store, *found.groups()))
    return [Removable("files", key, f"{len(store.root.walk(key)) or 1:,} in all", store.location, key)]


def _version(store: Store, name: str, version: str) -> Iterator[Removable]:
    for each in version, *store.datasets.lost_with(name, version):
        detail = "" if each == version else f"holds changes to {version}, and cannot be read either"
        yield Removable(_VERSION, f"{name}@{each}", detail, store.location, store.datasets.key(name, each))


def _dataset(store: Store, what: str) -> Iterator[Removable]:
    with suppress(UsageError):
        name, version = store.datasets.resolve(what)
        if version and what.rpartition("@")[2]:
            yield from _version(store, name, version)
        elif what == name:
            detail = f"all versions ({len(store.datasets.versions(name))}); its features and runs stay"
            yield Removable("dataset", name, detail, store.location, f"datasets/{name}")


def _run(store: Store, what: str) -> Iterator[Removable]:
    if what == "last" or (what and store.runs.ids(what)):
        records, id = store.runs.resolve(what)
        summary = "".join(str(run.meta.get("summary", "")) for run in records.sound([id]))
        yield Removable("run", id, summary, records.root.location, records.key(id))


def _family(store: Store, what: str) -> list[Spec]:
    try:
        (term,) = parse_terms(what)
    except ValueError:
        return []
    try:
        return store.features.family(term)
    except MissingFeaturesError:
        return []


def _features(store: Store, family: list[Spec], dataset: str | None) -> Iterator[Removable]:
    heads = store.datasets.current()
    for features in (store.features[spec] for spec in family):
        users = sorted({head.name for head in heads if features.holds(head["hash"], check=False).any()})
        if dataset and set(users) - {store.datasets.resolve(dataset)[0]}:
            raise UsageError(
                f"{features.name} serves {', '.join(users)}, and a set is removed whole. "
                "To remove it for all of them, leave out --dataset and unset FSTORE_DATASET."
            )
        size = size_text(sum(segment.bytes for segment, _ in features.segments()))
        detail = f"{features.count():,} images, {size}, used by {', '.join(users) or 'no dataset'}"
        yield Removable("features", features.name, detail, store.location, features.key)
    if model := family[0].model:
        yield Removable("model", model, "its folds and trained weights", store.location, store.models.key(model))
    for spec in (each for each in family if store.models.ids(f"{each.digest}/")):
        yield Removable("probe", spec.label, "the check of its code", store.location, store.models.key(spec.digest))
    weights = family[0].weights
    is_last = all(spec in family for spec in store.features.specs() if spec.weights == weights)
    if weights and is_last and store.models.ids(f"{weights}/"):
        yield Removable("weights", family[0].name, "as they were shared", store.location, store.models.key(weights))
