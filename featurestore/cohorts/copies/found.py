"""What a search for copies means for some rows: their groups, and the copies that it may have missed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from featurestore.arrays import Indices, Mask, Texts
from featurestore.cohorts.copies.known import lack_images
from featurestore.cohorts.copies.pairs import accepted
from featurestore.cohorts.copies.thumbnails import are_flat
from featurestore.cohorts.hash_order import in_hash_order
from featurestore.cohorts.links import merge, merge_equal
from featurestore.cohorts.surveys import survey
from featurestore.datasets.dataset import Dataset, stacked
from featurestore.learning.pooling import count_kinds, members
from featurestore.specs import SKETCH
from featurestore.storage.hashes import packed
from featurestore.storage.searches import Search
from featurestore.storage.store import Store
from featurestore.wording import counted

_MIXED, _SHARE_OF_A_CLASS = 0.9, 0.25
"""A crowd is one scene, not one picture, if its commonest label has less than the first, or it more than the second."""
_MANY_COPIES, _MANY_ALONE = 0.25, 0.1


@dataclass(frozen=True, eq=False)
class Copies:
    """The copies among the stacked rows of some `parts`."""

    search: Search
    parts: Sequence[Dataset]
    places: Indices
    """Of each row's image in the search."""
    groups: Indices
    """Each named by its first row."""
    unsketched: Mask
    """The rows whose cropped, turned and shifted copies could not be looked for."""
    of_one_scene: Mask
    """The rows that look alike but are taken for a fixed camera's frames, or the forms of one template."""

    @classmethod
    def of(cls, search: Search, parts: Sequence[Dataset]) -> "Copies":
        places, labels = search.hashes.searchsorted(packed(stacked(parts, "hash"))), stacked(parts, "label")
        links = accepted(search.pairs)
        crowds = merge(search.groups.astype(np.intp), links["first"], links["second"])[places]
        scene = _scenes(crowds, search.crowded[places], labels)
        keys = np.where(search.crowded[places] & ~scene, crowds, -1) + 1
        groups = merge_equal(merge_equal(np.arange(len(places)), keys), search.groups[places] + 1)
        groups = _without_blanks(groups, search.blank[places], parts)
        return cls(search, parts, places, groups, ~search.sketched[places], scene)

    def caveats(self) -> list[str]:
        """Sentences on the copies that these rows may have all the same."""
        if imageless := [repr(part.name) for part in self.parts if lack_images(part)]:
            return [
                f"Copies could not be looked for, as there are no images of {' and '.join(imageless)}. Only equal "
                "hashes, equal vectors and the copies that an imported file named count as copies."
            ]
        caveats = []
        for part, rows, is_partly_matched in zip(self.parts, self._rows, self._partly_matched, strict=True):
            if count := self.unsketched[rows].sum():
                caveats.append(
                    f"Cropped, turned and shifted copies of {counted(count, 'image')} of {part.name!r} were not looked "
                    f"for, as the store has no sketch of them. With the images at hand, run: {SKETCH.cure(part.name)}"
                )
            if count := self.of_one_scene[rows].sum():
                caveats.append(
                    f"In {part.name!r}, {counted(count, 'image')} repeat a scene as a fixed camera's frames or a "
                    "template's forms do. Only all but identical ones among them count as copies. If some are altered "
                    "copies of others, name their source with --pattern."
                )
            if is_partly_matched:
                caveats.append(
                    f"{part.name!r} is full of altered copies, yet many of its images were matched with none. Their "
                    "copies may be altered past recognition. Use the originals, or name their source with --pattern."
                )
        return caveats

    def doubts(self) -> list[str]:
        """The caveats as clauses. Copies of a known patient's image stay with it in any case."""
        if lack_images(*self.parts):
            return ["with no images, copies could not be looked for"]
        unnamed = stacked(self.parts, "group") == ""
        found = {
            "cropped and turned copies were not looked for": self.unsketched.any(),
            "copies could not be told from other images of the same scene": (self.of_one_scene & unnamed).any(),
            "some augmented copies were probably missed": any(self._partly_matched),
        }
        return [clause for clause, holds in found.items() if holds]

    @property
    def _rows(self) -> list[Indices]:
        """Each part's places among the stacked rows."""
        return np.split(np.arange(len(self.groups)), np.cumsum(list(map(len, self.parts)))[:-1])

    @cached_property
    def _partly_matched(self) -> list[bool]:
        parts = zip(self.parts, self._rows, strict=True)
        return [_is_partly_matched(part, self.places[rows], self.groups[rows]) for part, rows in parts]


def identical_files(store: Store, parts: Sequence[Dataset]) -> Indices:
    """Groups of the stacked rows that have the same bytes."""
    firsts, places = in_hash_order(hashes := stacked(parts, "hash"))
    groups = firsts[places]
    if lack_images(*parts):
        return groups
    repeated, blank = np.bincount(places) > 1, np.zeros(len(firsts), bool)
    if repeated.any():
        blank[repeated] = are_flat(survey(store, parts, "thumbnail", hashes[firsts[repeated]]))
    return _without_blanks(groups, blank[places], parts)


def _without_blanks(groups: Indices, blank: Mask, parts: Sequence[Dataset]) -> Indices:
    """A blank image is evidence of nothing, so it joins no patients, even where they have the same file."""
    if not blank.any():
        return groups
    return merge_equal(np.arange(len(groups)), np.where(blank & (stacked(parts, "group") != ""), 0, groups + 1))


def _scenes(crowds: Indices, crowded: Mask, labels: Texts) -> Mask:
    """The crowded rows that are no copies. Many copies of one picture share a label, in a class that has others too."""
    scene = crowded.copy()
    for crowd in np.unique(crowds[crowded]):
        own = crowded & (crowds == crowd)
        label, count = Counter(labels[own]).most_common(1)[0]
        scene[own] = not label or not _MIXED * own.sum() <= count <= _SHARE_OF_A_CLASS * (labels == label).sum()
    return scene


def _is_partly_matched(rows: Dataset, images: Indices, groups: Indices) -> bool:
    """Whether a class of no known patients was augmented, and yet many of its images stand alone."""
    if count_kinds(groups) == len(groups):
        return False
    distinct = members(images)[0]
    distinct = distinct[rows["group"][distinct] == ""]
    _, labels, sizes = np.unique(rows["label"][distinct].astype(str), return_inverse=True, return_counts=True)
    alone = np.bincount(labels, np.bincount(groups[distinct])[groups[distinct]] == 1, len(sizes))
    return bool(((sizes - alone > np.maximum(_MANY_COPIES * sizes, 20)) & (alone > _MANY_ALONE * sizes)).any())
