"""What a sweep takes of the memory, and so how many folds may run at once."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from featurestore.errors import TooLargeError
from featurestore.evaluation.configurations import Configuration
from featurestore.evaluation.fold_work import Cut
from featurestore.learning.learner import BATCH_CELLS, Classifier, Shape
from featurestore.learning.statistics import is_tall

STRETCH_BYTES = 64 * 2**20
"""The most that one thread reads of the store at a time, in a pass."""
_MEMORY_SHARE = 0.7
"""Of the machine's memory, which a sweep may plan to use."""
_HELD_BYTES = 2**30
"""Matrices up to this size stay in memory between passes."""
_MOST_IN_A_WAVE = 10
_BYTES_A_ROW = 150
"""Of a fold's places, labels and weights."""


@dataclass(frozen=True)
class Load:
    """The sizes of a sweep, before any row is read. `train` and `test` are those of the largest folds."""

    widths: Mapping[int, int]
    rows: int
    train: int
    test: int
    score_bytes: int
    outputs: int
    subsets: int
    """How many findings are unknown for some rows, and so are learnt from copies of the others."""

    @classmethod
    def of(cls, cuts: Sequence[Cut], widths: Mapping[int, int], rows: int, score_bytes: int) -> "Load":
        trains, tests, truth = [len(cut.train) for cut in cuts], [len(cut.test) for cut in cuts], cuts[0].truth
        subsets = int(np.isnan(truth).any(axis=0).sum()) if truth.ndim == 2 else 0
        return cls(widths, rows, max(trains), max(tests), score_bytes, len(cuts[0].task.names), subsets)

    def for_only(self, configurations: Iterable[Configuration]) -> "Load":
        groups = sorted({group for each in configurations for group in each.groups})
        return replace(self, widths={group: self.widths[group] for group in groups})

    def is_tall(self, configuration: Configuration, memory: int) -> bool:
        """Whether passes serve it better than whole matrices would, or those would not fit."""
        own = self.for_only([configuration])
        if not is_tall(self.train, own._p, times=2):
            return False
        whole = own._matrices + own._fold([configuration], streamed=False)
        return is_tall(self.train, own._p) or whole > _MEMORY_SHARE * memory

    def folds_at_once(self, configurations: Sequence[Configuration], memory: int, host: str = "this machine") -> int:
        """On whole matrices."""
        return self._room(configurations, False, memory, host)

    def whole_peak(self, configurations: Sequence[Configuration], folds: int) -> int:
        """The bytes that so many folds at once take, on whole matrices."""
        return self._fixed(False) + folds * self._fold(configurations, False)

    def wave_peak(self, configurations: Sequence[Configuration], folds: int, legs: int) -> int:
        """The bytes that a wave of so many folds takes in this process, with `legs` threads or workers."""
        return self._fixed(True) + folds * self._fold(configurations, True) + legs * self._leg(folds)

    def folds_in_a_wave(self, configurations: Sequence[Configuration], memory: int, worker: int | None = None) -> int:
        """As many as leave room for one leg of a pass: here, or on a `worker` with so many bytes."""
        host, least = ("a worker", worker) if worker else ("this machine", memory)
        if not self.legs_on_a_worker(1, least):
            raise _refusal("A pass", self._leg(1), self.train, host, least, "fewer feature groups")
        folds = min(self._room(configurations, True, memory, "this machine"), _MOST_IN_A_WAVE)
        while folds > 1 and (
            self.wave_peak(configurations, folds, 1) > _MEMORY_SHARE * memory or not self.legs_on_a_worker(folds, least)
        ):
            folds -= 1
        return folds

    def legs_at_once(
        self, configurations: Sequence[Configuration], folds: int, memory: int, are_remote: bool = False
    ) -> int:
        """Of one that runs elsewhere, only the sums come here."""
        free = int(_MEMORY_SHARE * memory) - self.wave_peak(configurations, folds, 0)
        return max(free // (self._sums(folds) if are_remote else self._leg(folds)), 1)

    def legs_on_a_worker(self, folds: int, memory: int) -> int:
        return int(_MEMORY_SHARE * memory) // self._leg(folds)

    def can_hold(self, configurations: Sequence[Configuration], folds: int, legs: int, memory: int) -> bool:
        """Whether the matrices stay in memory between passes."""
        spare = _MEMORY_SHARE * memory - self.wave_peak(configurations, folds, legs)
        return self._matrices <= min(_HELD_BYTES, spare)

    @property
    def _p(self) -> int:
        return sum(self.widths.values())

    @property
    def _matrices(self) -> int:
        """Their bytes."""
        return 4 * self.rows * self._p

    def _room(self, configurations: Sequence[Configuration], streamed: bool, memory: int, host: str) -> int:
        if self.score_bytes > (free := int(_MEMORY_SHARE * memory)):
            cure = "fewer configurations or repeats"
            raise _refusal("The scores", self.score_bytes, self.train, host, memory, cure)
        for some in [*([each] for each in configurations), configurations]:
            own = self.for_only(some)
            if (need := own._fixed(streamed) + own._fold(some, streamed)) > free:
                learners = "lda, nb, ridge or logreg, anova or pca to select, fewer landmarks or units"
                cure = "fewer configurations" if some[1:] else "fewer feature groups" if some[0].streams else learners
                raise _refusal("The sweep" if some[1:] else str(some[0]), need, self.train, host, memory, cure)
        return (free - self._fixed(streamed)) // self._fold(configurations, streamed)

    def _fixed(self, streamed: bool) -> int:
        """The matrices and the scores."""
        return self._matrices * (not streamed) + self.score_bytes

    def _leg(self, folds: int) -> int:
        """A stretch with its copies, and the sums."""
        return 4 * min(STRETCH_BYTES, self.rows * self._p) + self._sums(folds)

    def _sums(self, folds: int) -> int:
        """Of each patch and cell."""
        return (folds + 1) * (8 * self._p**2 + 100 * self.outputs * self._p)

    def _fold(self, configurations: Sequence[Configuration], streamed: bool) -> int:
        """What a fold keeps until its end, and the most that one of its steps needs for a while."""
        kept: dict[Hashable, int] = {}
        passing = 0
        for configuration in configurations:
            own, most = self._needs(configuration, streamed)
            kept |= {key: max(size, kept.get(key, 0)) for key, size in own.items()}
            passing = max(passing, most)
        return _BYTES_A_ROW * (self.train + self.test) + sum(kept.values()) + passing

    def _needs(self, configuration: Configuration, streamed: bool) -> tuple[dict[Hashable, int], int]:
        """Each thing that it leaves in the fold, under a key that others who share it have too; and its peak beyond."""
        inputs: dict[frozenset[int], tuple[Hashable, int]]
        inputs, both = {frozenset([g]): (g, self.widths[g]) for g in configuration.groups}, self.train + self.test
        kept: dict[Hashable, int] = {}
        passing = 0
        for selector, on in configuration.stages:
            if taken := {groups: inputs.pop(groups) for groups in list(inputs) if on is None or groups & on}:
                p, key = sum(width for _, width in taken.values()), (selector, *taken.values())
                copy = 0 if streamed else 4 * self.train * p
                passing = max(passing, copy + selector.memory(self._shape(p, len(taken), streamed)))
                inputs[frozenset().union(*taken)] = key, (p := min(p, selector.top or p))
                kept[key], streamed = (8 if streamed else 4) * both * p, False
        classifier, p = configuration.classifier.classifier, sum(width for _, width in inputs.values())
        shape = self._shape(p, 0, streamed)
        for member in _members(classifier):
            for name, width in inputs.values():
                kept[name, member.scaling()] = 0 if streamed else 4 * both * width
            shared = member.memory(shape._replace(groups=len(inputs))) - member.memory(shape)
            kept |= {(key, type(member)): shared // len(inputs) for key, _ in inputs.values()}
            copies = 0 if streamed else member.model_memory(shape) + 4 * p * shape.unbatched
            kept[member, *inputs.values()] = self.subsets * copies + 8 * self.outputs * self.test
        answering = 0 if streamed else 12 * min(self.test * p, BATCH_CELLS)
        fitting = classifier.memory(shape) + 4 * self.train * p * (self.subsets and not streamed)
        return kept, max(passing, fitting, answering)

    def _shape(self, p: int, groups: int, streamed: bool) -> Shape:
        return Shape(self.train, p, groups, self.outputs, streamed, self.test)


def _members(classifier: Classifier) -> list[Classifier]:
    return [each for member in getattr(classifier, "members", ()) for each in _members(member)] or [classifier]


def _refusal(work: str, need: int, train: int, host: str, memory: int, cure: str) -> TooLargeError:
    return TooLargeError(
        f"{work} would need about {need / 2**30:.1f} GB for {train:,} training rows, and {host} can spare "
        f"{_MEMORY_SHARE * memory / 2**30:.1f} GB. Use {cure}, or fewer rows (--where, --per-class)."
    )
