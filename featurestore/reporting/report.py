"""`report`: a run's sections, as the files that an extension asks for."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from featurestore.datasets.selection import select_images
from featurestore.errors import FstoreError, UsageError
from featurestore.evaluation.run import Run, load_run
from featurestore.evaluation.summary import protocol
from featurestore.reporting import (
    appendix,
    cohort_table,
    data_sections,
    diagnosis_sections,
    exclusions,
    markup,
    methods,
    plots,
    score_sections,
    statement,
)
from featurestore.reporting.document import Document, Item, Section
from featurestore.reporting.outputs import REPORT_FORMATS, suffix_of, writing
from featurestore.reporting.subject import Subject
from featurestore.storage.store import Store, StoreLike
from featurestore.tables import Summarised, Table
from featurestore.tasks.posing import TASKS

SECTIONS: dict[str, tuple[str, Callable[[Subject], Iterator[Item]]]] = {
    "ranking": ("Results", score_sections.ranked_results),
    "flow": ("Flow of images", exclusions.excluded),
    "cohort": ("Cohort", cohort_table.described_cohort),
    "diagnosis": ("Diagnosis", diagnosis_sections.diagnosed),
    "heatmap": ("Features by model", score_sections.heatmap),
    "confusion": ("Confusion matrices", score_sections.confusions),
    "classes": ("Scores in detail", score_sections.classes),
    "roc": ("ROC curves", diagnosis_sections.roc_plot),
    "agreement": ("Agreement", diagnosis_sections.agreement),
    "spread": ("Spread", score_sections.spread),
    "choices": ("Choices in each fold", score_sections.choices),
    "training": ("Training", score_sections.training),
    "selected": ("Selected features", data_sections.selected),
    "map": ("Map of the features", data_sections.feature_map),
    "audit": ("Audit", data_sections.audited_rows),
    "mistakes": ("Mistakes", data_sections.mistakes),
    "methods": ("Methods paragraph", methods.methods),
    "results": ("Results paragraph", statement.stated_results),
    "appendix": ("Appendix", appendix.provenance),
}
_OF_SOME_TASKS = {name for task in TASKS.values() for name in task.sections}
_Outputs = Sequence[tuple[str, bytes]]
"""A title and the contents of each file."""


def sections(subject: Subject, names: Iterable[str] = SECTIONS) -> Iterator[Section]:
    """Those of the named sections that have something to say about this run."""
    foreign = _OF_SOME_TASKS.difference(subject.run.findings.task.sections)
    for title, build in (SECTIONS[name] for name in names if name not in foreign):
        try:
            items = list(build(subject))
        except FstoreError as error:  # features or a dataset may have been removed since the run
            items = [f"This section cannot be made. {error}"]
        if items:
            yield Section(title, items)


@dataclass(frozen=True)
class Written(Summarised):
    """The files of a report."""

    files: list[Path]

    def summary(self) -> list[Table | str]:
        return ["\n".join(f"Wrote {path}" for path in self.files)]

    def to_json(self) -> object:
        return {"files": list(map(str, self.files))}


def report(
    store: StoreLike, run: str | Run, out: str | Path, *, pictures: bool = False, images: str | Path | None = None
) -> Written:
    """Write a run's tables and figures.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    run
        A `Run`, its id or the start of it, or `"last"` for your latest.
    out
        The file: `.html` for all of it, `.md` or `.tex` for the methods and results paragraphs and the tables,
        `.csv` for the tables, `.pdf`, `.svg` or `.png` for the figures. A format that holds one table or figure puts
        the others beside it.
    pictures
        Whether the page shows the mistaken images themselves.
    images
        The dataset's folder, zip or S3 prefix, if it has moved since it was added.

    Returns
    -------
    Written
        The `files` that were written.

    Examples
    --------
    >>> import featurestore as fs
    >>> print(fs.report("store", "last", "report.html"))
    Wrote report.html
    """
    store = Store.of(store)
    suffix_of(out, REPORT_FORMATS)
    source = select_images(images).source if images else None
    subject = Subject(store, load_run(store, run), pictures=pictures, images=source)
    return write(Document(protocol(subject.run.findings), list(sections(subject))), out)


def write(document: Document, out: str | Path) -> Written:
    """The first file goes to `out`. A format that holds one table or figure puts the others beside it, numbered."""
    out, paths = Path(out), list[Path]()
    for number, (title, contents) in enumerate(_WRITERS[suffix_of(out, REPORT_FORMATS)](document), 1):
        slug = "-".join(re.findall(r"[a-z0-9]+", title.partition(":")[0].lower())[:5]) or "table"
        paths.append(out.with_stem(f"{out.stem}-{number}-{slug}") if paths else out)
        with writing(paths[-1]) as draft:
            draft.write_bytes(contents)
    if not paths:
        raise UsageError("This report has no figures. Write it as .html, .md, .csv or .tex.")
    return Written(paths)


def _page(document: Document) -> _Outputs:
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    environment.filters |= {
        "svg": lambda plot: plots.render(plot, "svg"),
        "base64": lambda data: b64encode(data).decode(),
    }
    return [("", environment.get_template("page.html").render(document=document).encode())]


def _figures(kind: str, document: Document) -> _Outputs:
    return [(plot.title, plots.render(plot, kind)) for plot in document.plots]


_WRITERS: dict[str, Callable[[Document], _Outputs]] = {
    ".html": _page,
    ".md": lambda document: [("", "\n".join(map(markup.as_markdown, document.manuscript)).encode())],
    ".tex": lambda document: [("", "\n".join(map(markup.as_latex, document.manuscript)).encode())],
    ".csv": lambda document: [(table.title, markup.as_csv(table).encode()) for table in document.tables],
    **{f".{kind}": partial(_figures, kind) for kind in ("pdf", "svg", "png")},
}
