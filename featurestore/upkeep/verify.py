"""`verify`: check every digest, say how to heal what fails, and find what killed writers left behind."""

import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from featurestore.datasets.dataset import Dataset
from featurestore.drafts import DRAFT_PREFIX
from featurestore.errors import DamageError, UsageError
from featurestore.feedback import progress
from featurestore.specs import Spec
from featurestore.storage.documents import MARKER
from featurestore.storage.feature_set import FeatureSet
from featurestore.storage.hashes import unpacked
from featurestore.storage.records import Records
from featurestore.storage.segments import is_committed, open_segment
from featurestore.storage.store import Store, StoreLike
from featurestore.storage.versions import images_of
from featurestore.tables import Summarised, Table
from featurestore.wording import and_more


@dataclass(frozen=True)
class Damage:
    key: str
    problem: str
    cure: str
    healed: bool = False
    """Whether sound copies now stand in for all that it spoils."""


@dataclass(frozen=True)
class Verification(Summarised):
    """What `verify` found."""

    sound: bool
    """Whether nothing is damaged, or all damage is healed."""
    checked: dict[str, int]
    damage: list[Damage]
    leftovers: list[str]

    def summary(self) -> list[Table | str]:
        verdict = "All damage is healed." if self.damage else "The store is sound."
        damage = Table("Damage", ("problem", "cure"), [(each.problem, each.cure) for each in self.damage])
        unused = (
            f"Uncommitted leftovers, which do no harm: {len(self.leftovers):,}. "
            "`fstore compact --prune` removes those over a day old."
        )
        return [
            Table("Checked", list(self.checked), [list(self.checked.values())]),
            damage if self.damage else "",
            unused if self.leftovers else "",
            verdict if self.sound else "The store is damaged.",
        ]


_Check = Callable[[], Damage | None]


def verify(store: StoreLike, *, dataset: str | None = None) -> Verification:
    """Read everything past any cache, check every digest, and say how to heal what is damaged.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    dataset
        Checks only this dataset's versions, records and segments.

    Returns
    -------
    Verification
        Whether the store is `sound`, and each piece of `damage` with its cure.

    Examples
    --------
    >>> import featurestore as fs
    >>> fs.verify("store").sound
    True
    """
    store = Store(Store.of(store).location, cached=False)
    store.root.require()
    names = [store.datasets.resolve(dataset)[0]] if dataset else store.datasets.names()
    heads = store.datasets.current(dataset)
    only = names[0] if dataset else None
    checks: dict[str, list[_Check]] = {
        "dataset versions": [
            partial(_check_version, store, name, version) for name in names for version in store.datasets.versions(name)
        ],
        "segments": list(_segment_checks(store, heads, images_of(heads) if dataset else None)),
        "model records": [partial(_check_record, store.models, id, only) for id in store.models.ids()],
        "runs": [partial(_check_record, store.runs.shared, id, only) for id in store.runs.shared.ids()],
        "links": [partial(_check_record, store.searches.shared, id, None) for id in store.searches.shared.ids()],
    }
    damage = _run(store, [check for kind in checks.values() for check in kind])
    damage += map(_nameless, store.features.nameless())
    counts = {kind: len(each) for kind, each in checks.items()}
    return Verification(all(each.healed for each in damage), counts, damage, sorted(leftovers(store)))


def _run(store: Store, checks: list[_Check]) -> list[Damage]:
    with progress("Verifying", len(checks), "items") as bar:

        def counted(check: _Check) -> Damage | None:
            damage = check()
            bar.update()
            return damage

        return list(filter(None, store.root.map(counted, checks)))


def _check_version(store: Store, name: str, version: str) -> Damage | None:
    try:
        store.datasets.read(name, version)
    except DamageError as error:
        return Damage(store.datasets.key(name, version), error.problem, error.cure)
    return None


def _check_record(records: Records, id: str, dataset: str | None) -> Damage | None:
    try:
        record = records.load(id)
        for name in record.digests if dataset in (None, record.dataset) else ():
            record.read(name)
    except DamageError as error:
        return Damage(records.key(id), error.problem, error.cure)
    except UsageError:
        pass  # removed meanwhile
    return None


def _nameless(key: str) -> Damage:
    cure = f"Extract these features again, or drop them with: fstore rm {shlex.quote(key)}"
    return Damage(key, f"{key}/{MARKER} is missing or fails its digest", cure)


def _segment_checks(store: Store, heads: list[Dataset], images: set[str] | None) -> Iterator[_Check]:
    for spec in store.features.specs():
        features = FeatureSet(store.root, spec, quiet=True)
        keys = [f"{features.key}/{name}" for name in store.root.names(features.key)]
        if images is not None:
            others = {each.key for each, hashes in features.segments() if images.isdisjoint(unpacked(hashes))}
            keys = [key for key in keys if key not in others]
        for key, committed in zip(keys, store.root.map(partial(is_committed, store.root), keys), strict=True):
            if committed:
                yield partial(_check_segment, store, spec, key, heads)


def _check_segment(store: Store, spec: Spec, key: str, heads: list[Dataset]) -> Damage | None:
    try:
        segment = open_segment(store.root, key, spec.layers)
        if segment is None or not (faults := [error for error, _ in segment.faults()]):
            return None
        images, removal = set(unpacked(segment.hashes())), "fstore compact --prune"
    except DamageError as error:
        # Which images it held is lost with it, so any image of any dataset may be among them.
        faults, images, removal = [error], images_of(heads) - store.failures.load().keys(), f"fstore rm {key}"
    if not is_committed(store.root, key):
        return None
    problem = faults[0].problem + and_more(len(faults) - 1)
    held = FeatureSet(store.root, spec, quiet=True).holds(asked := list(images))
    if held.all():
        return Damage(key, problem, f"Healed. Clear it away with: {removal}", healed=True)
    lost = {image for image, is_held in zip(asked, held, strict=True) if not is_held}
    names = sorted({head.name for head in heads if not lost.isdisjoint(head["hash"])})
    cure = " && ".join(spec.cure(name) for name in names)
    unused = f"No dataset has the spoilt images. Extract its other rows again after: fstore rm {key}"
    return Damage(key, problem, cure or unused)


def leftovers(store: Store) -> dict[str, float]:
    """The key of each, with the time of its latest write. A writer that is still at work shows here too."""
    files = {key: time for area in store.root.names("") for key, time in store.root.walk(area).items()}
    homes = store.models, store.runs.shared, store.searches.shared
    used = {record.key: record.folder for home in homes for record in home.sound(home.ids())}
    latest: dict[str, float] = defaultdict(float)
    for key, time in files.items():
        if leftover := _leftover(key, files, used):
            latest[leftover] = max(latest[leftover], time)
    return dict(latest)


def _leftover(key: str, files: dict[str, float], used: dict[str, str]) -> str | None:
    parts = key.split("/")
    if parts[0] == "features" and len(parts) > 3:
        segment = "/".join(parts[:3])
        if f"{segment}/{MARKER}" not in files:
            return segment
    elif parts[0] in ("links", "models", "runs") and len(parts) > 3 and parts[-1] != MARKER:
        record, folder = "/".join(parts[:-2]), "/".join(parts[:-1])
        is_lost_race = used.get(record, folder) != folder
        if not parts[-1].startswith(DRAFT_PREFIX) and (is_lost_race or f"{record}/{MARKER}" not in files):
            return folder
    return key if parts[-1].startswith(DRAFT_PREFIX) else None
