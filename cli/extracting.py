"""Stage one's commands: extract and train."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from featurestore.errors import UsageError
from featurestore.requests import TrainRequest, listed

from . import options
from .output import present

app = Typer()


@app.command()
def extract(
    backbone: Annotated[
        list[str],
        Option(
            metavar="GROUP",
            help="A timm name, alexnet, xception, shufflenet, lbp, hog or pixels: NAME[@SIZE].",
        ),
    ],
    images: Annotated[Path | None, Argument(help="A folder of images to add first.")] = None,
    size: Annotated[list[str] | None, Option(metavar="N", help="For the groups that name no size.")] = None,
    weights: Annotated[str | None, Option(metavar="FILE|random", help="Your own weights; needs --name.")] = None,
    name: Annotated[str | None, Option(help="What to call the features of --weights.")] = None,
    normalise: options.Normalise = None,
    views: Annotated[list[str] | None, Option(metavar="V", help="Also store flip or rotate views.")] = None,
    precision: Annotated[str | None, Option(metavar="P", help="float32, int8 or, on CUDA, float16.")] = None,
    device: options.Device = "auto",
    strict: Annotated[bool, Option("--strict", help="Fail if a file cannot be read.")] = False,
    scheduler: options.Scheduler = None,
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
    """Compute and store the features that a dataset lacks."""
    import featurestore as fs

    extracted = fs.extract(
        fs.Store(store), backbone, images=images, dataset=dataset, size=_sizes(size or []),
        weights=weights, name=name, normalise=normalise, views=views or (), precision=precision,
        device=device, strict=strict, scheduler=scheduler,
        labels=labels, path_column=path_column, label_column=label_column, group_column=group_column,
        keep_column=keep_column or (), pattern=pattern, exclude=exclude or (),
    )  # fmt: skip
    present(extracted, as_json)


@app.command()
def train(
    network: Annotated[str, Argument(help="rescnn, or a timm network to fine-tune.")],
    size: Annotated[int | None, Option(metavar="N", help="By default the network's own; 32 for rescnn.")] = None,
    epochs: Annotated[int | None, Option(help="10 for rescnn, 5 for fine-tuning.")] = None,
    batch: Annotated[int | None, Option(help="Images per step; 16 by default.")] = None,
    rate: Annotated[float | None, Option(help="The learning rate.")] = None,
    validation: Annotated[
        float, Option(help="The share of training rows kept from the network, for tuning and votes.")
    ] = TrainRequest.validation,
    final: Annotated[bool, Option(help="Also train on all rows, for predict and external tests.")] = True,
    name: Annotated[str | None, Option(help="What to call the features.")] = None,
    normalise: options.Normalise = None,
    device: options.Device = "auto",
    cv: options.Cv = None,
    seed: options.Seed = None,
    repeats: options.Repeats = None,
    where: options.Where = None,
    relabel: options.Relabel = None,
    no_groups: options.NoGroups = False,
    store: options.StoreLocation = options.DEFAULT_STORE,
    dataset: options.DatasetName = None,
    as_json: options.AsJson = False,
) -> None:
    """Train a network once per fold, and store its weights and features."""
    import featurestore as fs

    trained = fs.train(
        fs.Store(store), network, dataset=dataset, size=size, epochs=epochs, batch=batch, rate=rate,
        validation=validation, final=final, name=name, normalise=normalise, device=device,
        cv=cv, seed=seed, repeats=repeats, where=where or (), relabel=relabel or (), groups=not no_groups,
    )  # fmt: skip
    present(trained, as_json)


def _sizes(texts: list[str]) -> list[int]:
    try:
        return [int(size) for size in listed(texts)]
    except ValueError:
        raise UsageError(f"--size takes whole numbers of pixels, not {','.join(texts)}.") from None
