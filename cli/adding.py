from pathlib import Path
from typing import Annotated

from typer import Argument, Typer

from . import options
from .output import show, show_json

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
    from featurestore.extraction import adding
    from featurestore.requests import AddRequest
    from featurestore.storage.store import Store

    request = AddRequest(
        images,
        dataset=dataset,
        labels=labels,
        path_column=path_column,
        label_column=label_column,
        group_column=group_column,
        keep_column=keep_column or (),
        pattern=pattern,
        exclude=exclude or (),
    )
    added = adding.add(Store(store), request)
    if as_json:
        show_json(added.to_json())
    else:
        show(*added.summary())
