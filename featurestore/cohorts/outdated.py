"""Rows that the first decoder made, of images that today's may read otherwise. The survey alone tells which."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from shlex import quote

import numpy as np

from featurestore.arrays import Mask, Matrix, Texts
from featurestore.datasets.dataset import Dataset
from featurestore.errors import MissingFeaturesError
from featurestore.images.revisions import REVISION, are_of, are_plain
from featurestore.specs import FACTS, SURVEY, Spec
from featurestore.storage.feature_set import FeatureSet
from featurestore.storage.hashes import Hashes
from featurestore.storage.segments import Decoding
from featurestore.storage.store import Store
from featurestore.wording import counted, examples


@dataclass(frozen=True, eq=False)
class Doubts:
    """What the survey says of how some images were decoded. Each array has an entry for each image."""

    store: Store
    hashes: Texts
    facts: Matrix
    suspect: Mask
    """Of a kind that the first decoder may have read otherwise."""

    @classmethod
    def of(cls, store: Store, hashes: Hashes) -> "Doubts":
        facts = np.zeros((len(hashes), len(FACTS)), np.float32)
        with suppress(MissingFeaturesError):  # the other images have their facts by then
            FeatureSet(store.root, SURVEY, quiet=True).read(hashes, "facts", facts)
        return cls(store, np.asarray(hashes, object), facts, facts.any(axis=1) & ~are_plain(facts))

    def made_before(self, spec: Spec, among: Mask) -> Mask:
        """Those of some images whose row in a set is the first decoder's."""
        old = among.copy()
        old[among] = [0 < each.revision < REVISION for each in self.store.features[spec].decodings(self.hashes[among])]
        return old

    def disguised(self) -> Mask:
        """Unchecked PNGs that may only pass for plain: 16-bit colours, or dark lines beside a transparent colour."""
        return self.made_before(SURVEY, ~self.suspect & are_of(self.facts, "PNG"))

    def changed(self, spec: Spec) -> Mask:
        """The suspects whose pixels, as a set takes them, are not known to have stayed the same."""
        normalise, changed = spec.settings.get("normalise", "none"), self.suspect.copy()
        changed[self.suspect] = [normalise not in each.unchanged for each in self._verdicts]
        return changed

    def outdated(self, spec: Spec) -> Mask:
        """Those of the `changed` whose row in the set is the first decoder's."""
        return self.made_before(spec, self.changed(spec))

    @cached_property
    def _verdicts(self) -> list[Decoding]:
        return self.store.features[SURVEY].decodings(self.hashes[self.suspect])


def outdated_notes(
    store: Store, parts: Sequence[Dataset], specs: Iterable[Spec], views: Sequence[str] = ()
) -> list[str]:
    """What the reader of a result from these rows and sets must be told, with the commands that mend it."""
    sets = [replace(spec, view=view) for spec in dict.fromkeys(specs) for view in (spec.view, *views)]
    if not any(spec.model or _has_old_rows(store, spec) for spec in sets):
        return []
    doubts = [Doubts.of(store, part["hash"]) for part in parts]
    if not any(own.suspect.any() for own in doubts):
        return []
    pngs = [own.suspect & are_of(own.facts, "PNG") for own in doubts]
    if any((rows & ~own.made_before(SURVEY, rows)).any() for own, rows in zip(doubts, pngs, strict=True)):
        # Beside PNGs that today's decoder found not to be plain, those that only seem so are in doubt too.
        doubts = [replace(own, suspect=own.suspect | own.disguised()) for own in doubts]
    old_models = {spec.model: spec for spec in sets if spec.model and _was_trained_before(store, spec)}
    others = [spec for spec in sets if spec.model not in old_models]
    notes = [_note_on_rows(part, own, others) for part, own in zip(parts, doubts, strict=True)]
    return list(filter(None, notes + [_note_on_model(spec, doubts) for spec in old_models.values()]))


def _note_on_rows(dataset: Dataset, doubts: Doubts, specs: Sequence[Spec]) -> str:
    if not (outdated := {spec: rows for spec in specs if (rows := doubts.outdated(spec)).any()}):
        return ""
    paths = dataset["path"][np.any(list(outdated.values()), axis=0)]
    cures = " && ".join(dict.fromkeys(spec.cure(dataset.name) for spec in outdated))
    return (
        f"An older fstore decoded {counted(len(paths), 'file')} of {dataset.name!r} ({examples(paths)}), and may have "
        f"seen other pixels than this one does. Deep files are now stretched one by one, so add a --range if "
        f"their brightness matters. With the images at hand, run: {cures}"
    )


def _note_on_model(spec: Spec, doubts: Sequence[Doubts]) -> str:
    if not (changed := sum(int(own.changed(spec).sum()) for own in doubts)):
        return ""
    group = f"{spec.name}@{spec.size}#{spec.model[:8]}"
    return (
        f"An older fstore trained {group}, and may have seen other pixels in {changed:,} of these files than this one "
        f"does. With the images at hand, run its `fstore train` again after: fstore rm {quote(group)}"
    )


def _has_old_rows(store: Store, spec: Spec) -> bool:
    segments = FeatureSet(store.root, spec, quiet=True).segments()
    return any(segment.manifest.decoding.revision < REVISION for segment, _ in segments)


def _was_trained_before(store: Store, spec: Spec) -> bool:
    return bool(store.models.load(f"{spec.model}/{spec.network}").meta.get("decoder", 1) < REVISION)
