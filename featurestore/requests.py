"""What a user asks for. The command line, the Python API and pipeline files all build these.

A field with a `Flag` is an option of its command. Those of `evaluate` and `train` are keys of pipeline files too.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar, get_type_hints

Several: TypeAlias = str | Sequence[str]
"""One text, a comma list, or a sequence of either."""
Tables: TypeAlias = str | Path | Sequence[str | Path] | None
Images: TypeAlias = str | Path | Iterable[str | Path]
"""The location of a folder, zip, S3 prefix, image or table of paths; a list of paths; or a DataFrame of them."""

_Request = TypeVar("_Request")
_LABELS, _SPLIT, _AIM = "Labels", "Rows and folds", "What to predict"
REPORT_HELP = ".html for all of it; .md or .tex for text and tables; .csv for tables; .pdf, .svg or .png for figures."


@dataclass(frozen=True)
class Flag:
    """How the command line offers a field: `per_class` as `--per-class`, and `groups=False` as `--no-groups`."""

    help: str
    metavar: str | None = None
    panel: str | None = None
    envvar: str | None = None


ARGUMENT = Flag("")
"""Given by its place, and explained in its command's help."""
DATASET = Flag("Needed where the store has several.", "NAME", envvar="FSTORE_DATASET")
_DatasetName: TypeAlias = Annotated[str | None, DATASET]
_Device: TypeAlias = Annotated[str, Flag("auto, cpu, cuda or cuda:N.")]
_Normalise: TypeAlias = Annotated[str | None, Flag("Stretch each image to the full range.", "minmax")]
_Range: TypeAlias = Annotated[str | None, Flag("One scale for all files of over 8 bits.", "BLACK:WHITE")]
_Scheduler: TypeAlias = Annotated[str | None, Flag("Run on a dask.distributed cluster.", "ADDRESS")]


@dataclass(frozen=True, kw_only=True)
class Labelling:
    """How files get their labels, groups and other columns. A dataset remembers these options."""

    labels: Annotated[Tables, Flag("A row for each image or patient; may be repeated.", "TABLE", _LABELS)] = None
    path_column: Annotated[str | None, Flag("The column that names files.", "COLUMN", _LABELS)] = None
    label_column: Annotated[
        Several | None, Flag("The column of classes, or several of 0 and 1.", "COLUMN", _LABELS)
    ] = None
    group_column: Annotated[str | None, Flag("The column of patients.", "COLUMN", _LABELS)] = None
    keep_column: Annotated[Several, Flag("Another column to store.", "COLUMN", _LABELS)] = ()
    pattern: Annotated[str | None, Flag("Take columns from paths, by named groups.", "REGEX", _LABELS)] = None
    exclude: Annotated[Several, Flag("Files to drop.", "GLOB", _LABELS)] = ()
    spellings: Annotated[str | None, Flag("Whether A and a are one class.", "merge|keep", _LABELS)] = None


@dataclass(frozen=True)
class AddRequest(Labelling):
    images: Annotated[Images, ARGUMENT]
    _: KW_ONLY
    dataset: _DatasetName = None


@dataclass(frozen=True)
class ExtractRequest(Labelling):
    backbone: Annotated[
        Any,
        Flag("A timm name, OWNER/MODEL on Hugging Face, FILE.onnx, lbp, hog or pixels: NAME[@SIZE][:LAYER].", "GROUP"),
    ]
    _: KW_ONLY
    images: Annotated[Images | None, ARGUMENT] = None
    dataset: _DatasetName = None
    size: Annotated[int | Sequence[int] | Several, Flag("For the groups that name no size.", "N")] = ()
    weights: Annotated[str | Path | None, Flag("Your own weights; needs --name.", "FILE|random")] = None
    layer: Annotated[Several, Flag("For the groups that name no layer: stages, stage3 or a module.", "LAYER")] = ()
    name: Annotated[str | None, Flag("What to call the features.")] = None
    version: str | int | None = None
    share_weights: Annotated[bool, Flag("Store your own weights, so that teammates need no file.")] = False
    trust_remote_code: Annotated[bool, Flag("Run the code of a Hugging Face repository that needs it.")] = False
    mean: Annotated[str | float | tuple[float, ...] | None, Flag("In place of the network's own.", "N|R:G:B")] = None
    std: Annotated[str | float | tuple[float, ...] | None, Flag("In place of the network's own.", "N|R:G:B")] = None
    crop: Annotated[float | None, Flag("Keep a centre square of this share of the shorter side.", "SHARE")] = None
    normalise: _Normalise = None
    range: _Range = None
    views: Annotated[Several, Flag("Also store flip or rotate views.", "VIEW")] = ()
    precision: Annotated[str | None, Flag("float32, int8 or, on CUDA, float16.")] = None
    device: _Device = "auto"
    strict: Annotated[bool, Flag("Fail if a file cannot be read.")] = False
    scheduler: _Scheduler = None


@dataclass(frozen=True, kw_only=True)
class Split:
    """Which rows to use and how to cut them into folds. `cv` is 5 and `seed` 0 unless features bring folds."""

    dataset: _DatasetName = None
    cv: Annotated[
        str | int | None, Flag("5 (the default), holdout:0.8, sequential:0.8, split or by:COLUMN.", "SCHEME", _SPLIT)
    ] = None
    seed: Annotated[int | None, Flag("Shuffles the folds; 0 by default.", "N", _SPLIT)] = None
    repeats: Annotated[int | None, Flag("Repeat with new shuffles.", "N", _SPLIT)] = None
    where: Annotated[Several, Flag("Use matching rows only.", "C=V|C!=V|C>N", _SPLIT)] = ()
    relabel: Annotated[Several, Flag("Rename or merge classes; * is all the rest.", "OLD=NEW", _SPLIT)] = ()
    groups: Annotated[bool, Flag("Keep copies and patients on one side of every split.", panel=_SPLIT)] = True
    copies: Annotated[bool, Flag("Look for near-copies. Without them, patients still count.", panel=_SPLIT)] = True


@dataclass(frozen=True)
class TrainRequest(Split):
    network: Annotated[str, ARGUMENT]
    _: KW_ONLY
    size: Annotated[int | None, Flag("By default the network's own; 32 for rescnn.", "N")] = None
    epochs: Annotated[int | None, Flag("10 for rescnn, 5 for fine-tuning.", "N")] = None
    batch: Annotated[int | None, Flag("Images per step; 16 by default.", "N")] = None
    rate: Annotated[float | None, Flag("The learning rate.")] = None
    validation: Annotated[float, Flag("The share of training rows kept from the network, for tuning and votes.")] = 0.1
    final: Annotated[bool, Flag("Also train on all rows, for predict and external tests.")] = True
    name: Annotated[str | None, Flag("What to call the features.")] = None
    normalise: _Normalise = None
    range: _Range = None
    device: _Device = "auto"


@dataclass(frozen=True, kw_only=True)
class Aim:
    """What to predict, and for what."""

    target: Annotated[Several, Flag("Kept columns to predict, in place of the labels.", "COLUMN", _AIM)] = ()
    task: Annotated[str | None, Flag("By default as the target suggests.", "class|multilabel|regression", _AIM)] = None
    score_by: Annotated[str, Flag("Score images, patients or a column's units.", "image|group|COLUMN", _AIM)] = "image"
    pool: Annotated[str | None, Flag("Learn from each unit's pooled features.", "mean|max", _AIM)] = None
    covariates: Annotated[Several, Flag("Kept columns to hold the images against.", "COLUMN", _AIM)] = ()
    positive: Annotated[str | None, Flag("The class or finding to diagnose.", "CLASS", _AIM)] = None
    at: Annotated[str | None, Flag("Set a threshold, such as specificity=0.9.", "METRIC=LEVEL", _AIM)] = None


@dataclass(frozen=True)
class EvaluateRequest(Split, Aim):
    features: Annotated[Several, Flag("Feature groups; + concatenates.", "EXPR")]
    clf: Annotated[
        Any,
        Flag("lda (the default), ridge, svm, knn, nb, dt, kelm, elm, logreg, vote(...) or a class's path.", "EXPR"),
    ] = None
    _: KW_ONLY
    select: Annotated[Several, Flag("relieff, nca, anova, pca or none; > chains them.", "EXPR")] = ()
    combine: Annotated[bool, Flag("Try every subset of a + expression.")] = False
    views: Annotated[Several, Flag("Also train on the stored views: flip, rotate.", "VIEW")] = ()
    per_class: Annotated[int | None, Flag("Train on this many rows of each class, at most.", "N")] = None
    test_dataset: Annotated[str | None, Flag("Test on another dataset.", "NAME")] = None
    patient_ids: Annotated[str | None, Flag("Whether one id is one person in both datasets.", "shared|separate")] = None
    rank_by: Annotated[str | None, Flag("accuracy, balanced_accuracy, auc, mae or another metric.", "METRIC")] = None
    by: Annotated[Several | None, Flag("Break the score down by a column, or its bins: age:40:60.", "COLUMN")] = None
    scheduler: _Scheduler = None


@dataclass(frozen=True)
class RunRequest(Labelling):
    pipeline: Annotated[str | Path, ARGUMENT]
    images: Annotated[Images | None, ARGUMENT] = None
    _: KW_ONLY
    dataset: _DatasetName = None
    settings: Mapping[str, Any] | None = None
    as_published: Annotated[bool, Flag("Also score as the papers did.")] = False
    report: Annotated[str | Path | None, Flag(f"By default PIPELINE-report.html. {REPORT_HELP}", "FILE")] = None
    device: _Device = "auto"


def listed(values: Several, whole: Collection[str] = ()) -> list[str]:
    """The single values of an option that takes several plain words. Those that are `whole` may hold commas."""
    texts = [values] if isinstance(values, str) else values
    return [word.strip() for text in texts for word in ([text] if text in whole else text.split(",")) if word.strip()]


def each_of(values: Tables) -> list[str]:
    """The values of an option whose texts may hold commas, as paths do; without the empty ones that forget it."""
    several = [values] if isinstance(values, str | Path) else values or []
    return [str(value) for value in several if value not in ("", Path())]


def request_from(kind: type[_Request], values: Mapping[str, Any]) -> _Request:
    """A request of this kind, from those of the values that it has a field for."""
    names = {each.name for each in fields(kind)}  # type: ignore[arg-type]
    return kind(**{name: value for name, value in values.items() if name in names})


def flags_of(kind: type) -> dict[str, tuple[Any, Flag]]:
    """The type and the flag of each field that has one."""
    hints = get_type_hints(kind, include_extras=True).items()
    return {name: (hint.__origin__, hint.__metadata__[0]) for name, hint in hints if hasattr(hint, "__metadata__")}


def option_name(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def as_options(request: EvaluateRequest) -> list[str]:
    """The words that make this request on the command line."""
    words: list[str] = []
    for each in fields(request):
        value = getattr(request, each.name)
        if value in (each.default, None):
            continue
        if isinstance(value, bool):
            words.append(option_name(each.name if value else f"no_{each.name}"))
        else:
            for one in [value] if isinstance(value, str | int | float) else value:
                words += [option_name(each.name), str(one)]
    return words
