"""The command that records a dataset."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from . import options
from .output import present

app = Typer()


@app.command()
def add(
    images: Annotated[Path, Argument(help="A folder of images, in class folders or with a label table.")],
    labels: options.Labels = None,
    path_column: options.PathColumn = None,
    label_column: options.LabelColumn = None,
    group_column: options.GroupColumn = None,
    keep_column: options.KeepColumn = None,
    pattern: options.Pattern = None,
    exclude: options.Exclude = None,
    store: options.StoreLocation = options.DEFAULT_STORE,
    dataset: options.DatasetName = None,
    as_json: options.AsJson = False,
) -> None:
    """Record a folder of images as a dataset, or as a new version of one."""
    import featurestore as fs

    added = fs.add(
        fs.Store(store), images, dataset=dataset,
        labels=labels, path_column=path_column, label_column=label_column, group_column=group_column,
        keep_column=keep_column or (), pattern=pattern, exclude=exclude or (),
    )  # fmt: skip
    present(added, as_json)
