"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

_LABELS, _SPLIT = "Labels", "Rows and folds"

StoreLocation = Annotated[
    str, Option("--store", envvar="FSTORE_STORE", metavar="LOCATION", help="A folder or s3://bucket/prefix.")
]
DEFAULT_STORE = "store"
DatasetName = Annotated[
    str | None,
    Option("--dataset", envvar="FSTORE_DATASET", metavar="NAME", help="Needed where the store has several."),
]
AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on a dask.distributed cluster.")]
Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Normalise = Annotated[str | None, Option(metavar="minmax", help="Stretch each image to the full range.")]

Labels = Annotated[Path | None, Option(metavar="TABLE", help="CSV, TSV, Excel or Parquet.", rich_help_panel=_LABELS)]
PathColumn = Annotated[str | None, Option(help="The column that names files.", rich_help_panel=_LABELS)]
LabelColumn = Annotated[str | None, Option(help="The column of classes.", rich_help_panel=_LABELS)]
GroupColumn = Annotated[str | None, Option(help="The column of patients.", rich_help_panel=_LABELS)]
KeepColumn = Annotated[list[str] | None, Option(help="Another column to store.", rich_help_panel=_LABELS)]
Pattern = Annotated[
    str | None,
    Option(metavar="REGEX", help="Take columns from paths, by named groups.", rich_help_panel=_LABELS),
]
Exclude = Annotated[list[str] | None, Option(metavar="GLOB", help="Files to drop.", rich_help_panel=_LABELS)]

Cv = Annotated[
    str | None,
    Option(
        metavar="SCHEME",
        help="5 (the default), holdout:0.8, sequential:0.8, split or by:COLUMN.",
        rich_help_panel=_SPLIT,
    ),
]
Seed = Annotated[int | None, Option(help="Shuffles the folds; 0 by default.", rich_help_panel=_SPLIT)]
Repeats = Annotated[int | None, Option(help="Repeat with new shuffles.", rich_help_panel=_SPLIT)]
Where = Annotated[list[str] | None, Option(metavar="C=V|C!=V", help="Use matching rows only.", rich_help_panel=_SPLIT)]
Relabel = Annotated[
    list[str] | None, Option(metavar="OLD=NEW", help="Rename or merge classes.", rich_help_panel=_SPLIT)
]
NoGroups = Annotated[bool, Option("--no-groups", help="Let copies and patients cross folds.", rich_help_panel=_SPLIT)]

REPORT_HELP = ".html for all of it; .md, .csv or .tex for the tables; .svg or .png for the figures."
Report = Annotated[Path | None, Option(metavar="FILE", help=f"Write a report: {REPORT_HELP}")]
UnusedDataset = Annotated[str | None, Option("--dataset", hidden=True)]
"""Every command takes --dataset, but a run knows its own."""
