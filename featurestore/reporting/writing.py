"""`report`: a document as the files that an extension asks for."""

import re
from base64 import b64encode
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader

from featurestore.errors import UsageError
from featurestore.evaluation.run import Run, load_run
from featurestore.evaluation.summary import protocol
from featurestore.reporting import markup, plots
from featurestore.reporting.document import Document
from featurestore.reporting.files import REPORT_FORMATS, format_of, replacing
from featurestore.reporting.sections import sections
from featurestore.reporting.subject import Subject
from featurestore.storage.store import Store
from featurestore.tables import Summarised, Table

Files = Sequence[tuple[str, bytes]]
"""A title and the contents of each file."""


@dataclass(frozen=True)
class Written(Summarised):
    files: list[Path]

    def summary(self) -> list[Table | str]:
        return ["\n".join(f"Wrote {path}" for path in self.files)]

    def to_json(self) -> object:
        return {"files": list(map(str, self.files))}


def report(
    store: Store, run: str | Run, out: str | Path, *, pictures: bool = False, images: str | Path | None = None
) -> Written:
    """Write a run's report in the format of `out`. `pictures` shows the mistaken images, from `images` if moved."""
    format_of(out, REPORT_FORMATS)
    subject = Subject(store, load_run(store, run), pictures=pictures, images=Path(images) if images else None)
    return write(Document(protocol(subject.run.findings), list(sections(subject))), out)


def write(document: Document, out: str | Path) -> Written:
    """The first file goes to `out`. A format that holds one table or figure puts the others beside it, numbered."""
    out, paths = Path(out), list[Path]()
    for number, (title, contents) in enumerate(_WRITERS[format_of(out, REPORT_FORMATS)](document), 1):
        slug = "-".join(re.findall(r"[a-z0-9]+", title.partition(":")[0].lower())[:5]) or "table"
        paths.append(out.with_stem(f"{out.stem}-{number}-{slug}") if paths else out)
        with replacing(paths[-1]) as draft:
            draft.write_bytes(contents)
    if not paths:
        raise UsageError("This report has no figures. Write it as .html, .md, .csv or .tex.")
    return Written(paths)


def _page(document: Document) -> Files:
    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True)
    environment.filters |= {
        "svg": lambda plot: plots.render(plot, "svg"),
        "base64": lambda data: b64encode(data).decode(),
    }
    return [("", environment.get_template("page.html").render(document=document).encode())]


_WRITERS: dict[str, Callable[[Document], Files]] = {
    ".html": _page,
    ".md": lambda document: [("", "\n".join(map(markup.as_markdown, document.tables)).encode())],
    ".tex": lambda document: [("", "\n".join(map(markup.as_latex, document.tables)).encode())],
    ".csv": lambda document: [(table.title, markup.as_csv(table).encode()) for table in document.tables],
    ".svg": lambda document: [(plot.title, plots.render(plot, "svg")) for plot in document.plots],
    ".png": lambda document: [(plot.title, plots.render(plot, "png")) for plot in document.plots],
}
