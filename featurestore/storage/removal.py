"""`rm`: remove a feature set, dataset or run."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from featurestore.errors import MissingFeaturesError, UsageError, unknown
from featurestore.expressions import parse_terms
from featurestore.specs import Spec
from featurestore.tables import Summarised, Table

from .listing import size_text
from .root import Root
from .store import Store

_AREAS = ("datasets", "features", "models", "runs")


@dataclass(frozen=True)
class Item:
    kind: str
    name: str
    detail: str
    store: str
    key: str


@dataclass(frozen=True)
class Removal(Summarised):
    items: list[Item]
    removed: bool = False

    def summary(self) -> list[Table | str]:
        rows = [(item.kind, item.name, item.detail) for item in self.items]
        return [Table("Removed" if self.removed else "To be removed", ("kind", "name", "detail"), rows)]


def rm(
    store: Store, what: str, *, dataset: str | None = None, yes: bool | Callable[[Removal], bool] = False
) -> Removal:
    """Say what would go, and remove it if `yes` is true, or answers true when shown the plan.

    `what` is a feature group, a dataset, `NAME@VERSION`, a run, or a key that `verify` names. With `dataset`,
    features that another dataset uses too are refused.
    """
    store.root.require()
    plan = Removal(_items(store, what, dataset))
    if not (yes(plan) if callable(yes) else yes):
        return plan
    for item in plan.items:
        Root(item.store).delete(item.key)
    return replace(plan, removed=True)


def _items(store: Store, what: str, dataset: str | None) -> list[Item]:
    if "/" in what:
        return [_by_key(store, what.rstrip("/"))]
    meanings = [[item] for item in (*_dataset(store, what), *_run(store, what))]
    if family := _family(store, what):
        meanings.append(list(_features(store, family, dataset)))
    if len(meanings) > 1:
        names = (items[0].name if items[0].kind == "features" else items[0].key for items in meanings)
        raise UsageError(f"{what!r} names several things. Give one of: {', '.join(names)}")
    if not meanings:
        known = {*store.datasets.names(), *(spec.name for spec in store.features.specs()), *store.runs.ids()}
        raise UsageError(unknown("feature set, dataset or run", what, known))
    return meanings[0]


def _by_key(store: Store, key: str) -> Item:
    parent, _, name = key.rpartition("/")
    if parent.partition("/")[0] not in _AREAS or name not in store.root.names(parent):
        raise UsageError(f"The store has nothing to remove at {key!r}. `fstore ls` shows what it holds.")
    return Item("files", key, f"{len(store.root.walk(key)) or 1:,} in all", store.location, key)


def _dataset(store: Store, what: str) -> Iterator[Item]:
    with suppress(UsageError):
        name, version = store.datasets.resolve(what)
        if version and what.rpartition("@")[2]:
            yield Item("dataset version", f"{name}@{version}", "", store.location, store.datasets.key(name, version))
        elif what == name:
            detail = f"all versions ({len(store.datasets.versions(name))}); its features and runs stay"
            yield Item("dataset", name, detail, store.location, f"datasets/{name}")


def _run(store: Store, what: str) -> Iterator[Item]:
    if what == "last" or (what and store.runs.ids(what)):
        records, id = store.runs.resolve(what)
        summary = "".join(str(run.meta.get("summary", "")) for run in records.sound([id]))
        yield Item("run", id, summary, records.root.location, records.key(id))


def _family(store: Store, what: str) -> list[Spec]:
    try:
        (term,) = parse_terms(what)
    except ValueError:
        return []
    try:
        return store.features.family(term)
    except MissingFeaturesError:
        return []


def _features(store: Store, family: list[Spec], dataset: str | None) -> Iterator[Item]:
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
        yield Item("features", features.name, detail, store.location, features.key)
    if model := family[0].model:
        yield Item("model", model, "its folds and trained weights", store.location, store.models.key(model))
