"""The sections that a run's report can have, by the names that pipeline files use."""

from collections.abc import Callable, Iterable, Iterator

from featurestore.errors import FstoreError
from featurestore.reporting import data_sections, methods, score_sections
from featurestore.reporting.document import Item, Section
from featurestore.reporting.subject import Subject

SECTIONS: dict[str, tuple[str, Callable[[Subject], Iterator[Item]]]] = {
    "ranking": ("Results", score_sections.ranking),
    "heatmap": ("Features by classifier", score_sections.heatmap),
    "confusion": ("Confusion matrices", score_sections.confusion),
    "classes": ("By class", score_sections.classes),
    "roc": ("ROC curves", score_sections.roc),
    "spread": ("Spread", score_sections.spread),
    "choices": ("Choices in each fold", score_sections.choices),
    "training": ("Training", score_sections.training),
    "selected": ("Selected features", data_sections.selected),
    "map": ("Map of the features", data_sections.feature_map),
    "audit": ("Audit", data_sections.audit),
    "mistakes": ("Mistakes", data_sections.mistakes),
    "methods": ("Methods", methods.methods),
}


def sections(subject: Subject, names: Iterable[str] = SECTIONS) -> Iterator[Section]:
    """Those of the named sections that have something to say about this run."""
    for title, build in map(SECTIONS.__getitem__, names):
        try:
            items = list(build(subject))
        except FstoreError as error:  # features or a dataset may have been removed since the run
            items = [f"This section cannot be made. {error}"]
        if items:
            yield Section(title, items)
