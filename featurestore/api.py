"""The public functions that build a request. Those that need none lie with their commands; `__init__.pyi` lists all.

Each loads its stage only when it is called. A test holds their parameters to the fields in `requests.py`.
"""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featurestore.requests import (
    AddRequest,
    EvaluateRequest,
    ExtractRequest,
    Images,
    RunRequest,
    Several,
    Tables,
    TrainRequest,
    request_from,
)
from featurestore.storage.store import Store, StoreLike

if TYPE_CHECKING:
    from featurestore.adding.add import Added
    from featurestore.evaluation.run import Run
    from featurestore.extraction.extract import Extracted
    from featurestore.studies.study import Study
    from featurestore.training.train import Trained


def add(
    store: StoreLike,
    images: Images,
    *,
    dataset: str | None = None,
    labels: Tables = None,
    path_column: str | None = None,
    label_column: Several | None = None,
    group_column: str | None = None,
    keep_column: Several = (),
    pattern: str | None = None,
    exclude: Several = (),
    spellings: str | None = None,
) -> "Added":
    r"""Record images as a dataset, or as a new version of one.

    A dataset remembers its label options. Leave one out to keep it, or give an empty text to forget it.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`. The first write creates it.
    images
        A folder, a zip, `s3://bucket/prefix` or one file; a list of paths; or a table file or DataFrame with a column
        of paths, whose other columns serve as a label table. Without a table or a pattern, folders name the classes.
    dataset
        What to call the dataset; by default after the folder.
    labels
        A table with a row for each image or patient, or a list of them: CSV, text, JSON lines, Excel or Parquet.
    path_column
        The table's column that names the files; by default the one that clearly does.
    label_column
        The table's column of classes; by default the one called `label`, `class` or the like. Several columns
        of 0 and 1 give each image the names of those that hold a 1.
    group_column
        The table's column of patients, each of whom stays on one side of every split. An empty text takes no
        patients from the table or the folders.
    keep_column
        Further columns to store, for `where`, `by` and `cv="by:COLUMN"`.
    pattern
        A regular expression that is searched for in each path. Each named group makes a column.
    exclude
        Globs for files or folders to leave out.
    spellings
        `keep` or `merge` labels that differ only in case. By default they are merged, unless both are folders.

    Returns
    -------
    Added
        The dataset, how it changed, and the files that were left out or look damaged.

    Examples
    --------
    >>> import featurestore as fs
    >>> added = fs.add("store", "xrays", pattern=r"(?P<group>person\d+)")
    >>> added.dataset.name, len(added.dataset)
    ('xrays', 40)
    """
    from featurestore.adding.add import add

    return add(Store.of(store), request_from(AddRequest, locals()))


def extract(
    store: StoreLike,
    backbone: Several | Path | Callable[..., Any],
    *,
    images: Images | None = None,
    dataset: str | None = None,
    size: int | Sequence[int] | Several = (),
    layer: Several = (),
    weights: str | Path | None = None,
    name: str | None = None,
    version: str | int | None = None,
    share_weights: bool = False,
    trust_remote_code: bool = False,
    mean: str | float | tuple[float, ...] | None = None,
    std: str | float | tuple[float, ...] | None = None,
    crop: float | None = None,
    normalise: str | None = None,
    range: str | None = None,
    views: Several = (),
    precision: str | None = None,
    device: str = "auto",
    strict: bool = False,
    scheduler: str | None = None,
    labels: Tables = None,
    path_column: str | None = None,
    label_column: Several | None = None,
    group_column: str | None = None,
    keep_column: Several = (),
    pattern: str | None = None,
    exclude: Several = (),
    spellings: str | None = None,
) -> "Extracted":
    """Compute and store the features that a dataset lacks. No vector is ever computed twice.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    backbone
        The feature groups, as a list or with commas: a timm name such as `"resnet50:stages"`, a Hugging Face
        repository such as `"facebook/dinov2-small"`, an ONNX file, or `"lbp(points=8)@128"`. Or one torch module, which
        gets scaled images (n, 3, size, size); or one function from `uint8` (n, size, size, 3) to numbers (n, p).
    images
        Images to `add` first. Without them, the stored dataset is used.
    dataset
        The dataset's name, which is needed where the store has several.
    size
        The side in pixels that images are resized to, for groups that name none. Several sizes give a set each.
    layer
        For groups that name none: `"stages"`, one stage such as `"stage3"`, or the name of a module.
    weights
        A `.safetensors` file or a torch or Lightning checkpoint for the one network in `backbone`, or `"random"`.
    name
        What to call the features. Your own `weights` need one.
    version
        Of a function or module. Change it whenever the code gives other numbers.
    share_weights
        Store your own weights or ONNX file, so that teammates can extract without it.
    trust_remote_code
        Run the code of a Hugging Face repository that needs it.
    mean, std
        One number or three, by which a network's pixels are scaled once they run from 0 to 1; by default its own.
    crop
        Keep a square in the centre, of this share of the shorter side. By default the whole image is resized.
    normalise
        `"minmax"` stretches each image to the full range first.
    range
        `"BLACK:WHITE"`, such as `"0:4095"`: the values shown as black and white in every file of over 8 bits.
    views
        `"flip"` and `"rotate"` also store mirrored and turned images, for `evaluate` to train on.
    precision
        `"float32"` by default; `"int8"` for some networks on the CPU, or `"float16"` on CUDA.
    device
        `"auto"`, `"cpu"`, `"cuda"` or `"cuda:N"`.
    strict
        Raise an error if a file gives no picture, after storing the rest. By default it is skipped and named.
    scheduler
        The address of a dask.distributed cluster that is to do the work.
    labels, path_column, label_column, group_column, keep_column, pattern, exclude, spellings
        How `images` get their labels and patients, as in `add`.

    Returns
    -------
    Extracted
        How many images each group computed and found stored, and the files that were skipped.

    Examples
    --------
    >>> import featurestore as fs
    >>> extracted = fs.extract("store", ["lbp@32", "hog@32"], images="xrays")
    >>> [group.name for group in extracted.features]
    ['lbp@32', 'hog@32']
    """
    from featurestore.extraction.extract import extract

    return extract(Store.of(store), request_from(ExtractRequest, locals()))


def train(
    store: StoreLike,
    network: str,
    *,
    size: int | None = None,
    epochs: int | None = None,
    batch: int | None = None,
    rate: float | None = None,
    validation: float = 0.1,
    final: bool = True,
    name: str | None = None,
    normalise: str | None = None,
    range: str | None = None,
    device: str = "auto",
    dataset: str | None = None,
    cv: str | int | None = None,
    seed: int | None = None,
    repeats: int | None = None,
    where: Several = (),
    relabel: Several = (),
    groups: bool = True,
    copies: bool = True,
) -> "Trained":
    """Train a network once per fold, and store its weights and features. The same call resumes.

    `evaluate` uses these features on the same folds, so that no network is scored on an image that it has seen.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    network
        `"rescnn"`, which starts from seeded weights, or a timm name to fine-tune.
    size
        The side of its input in pixels; by default the network's own, and 32 for `rescnn`.
    epochs
        Passes over the training rows; by default 10 for `rescnn` and 5 for fine-tuning.
    batch
        Images per step; by default 16.
    rate
        The learning rate; by default 0.01 for `rescnn`, 2e-5 for a transformer and 3e-4 for other networks.
    validation
        The share of training rows that is kept from the network, for tuning and for choosing a vote.
    final
        Whether to train one more network on all rows, for `predict` and external tests.
    name
        What to call the features; by default `rescnn`, or the timm name with `-tuned`.
    normalise, range, device
        As in `extract`.
    dataset, cv, seed, repeats, where, relabel, groups, copies
        Which rows to use and how to cut them into folds, as in `evaluate`.

    Returns
    -------
    Trained
        Each network's learning curve, and in `features` the name to evaluate it by.

    Examples
    --------
    >>> import featurestore as fs
    >>> trained = fs.train("store", "rescnn", size=16, cv=2, epochs=1)
    >>> run = fs.evaluate("store", trained.features)
    """
    from featurestore.training.train import train

    return train(Store.of(store), request_from(TrainRequest, locals()))


def evaluate(
    store: StoreLike,
    features: Several,
    clf: Any = None,
    *,
    target: Several = (),
    task: str | None = None,
    covariates: Several = (),
    positive: str | None = None,
    at: str | None = None,
    select: Several = (),
    combine: bool = False,
    views: Several = (),
    per_class: int | None = None,
    test_dataset: str | None = None,
    patient_ids: str | None = None,
    rank_by: str | None = None,
    score_by: str = "image",
    pool: str | None = None,
    by: Several | None = None,
    scheduler: str | None = None,
    dataset: str | None = None,
    cv: str | int | None = None,
    seed: int | None = None,
    repeats: int | None = None,
    where: Several = (),
    relabel: Several = (),
    groups: bool = True,
    copies: bool = True,
) -> "Run":
    """Cross-validate every combination of `features`, `select` and `clf`, and save the run.

    It needs the store alone. Whatever is fitted sees training rows only.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    features
        Stored feature groups, where `+` concatenates: `"resnet50+lbp"`. A list or commas give several to compare.
    clf
        Classifiers, as expressions such as `"lda,svm(c=0.1|1)"` or as scikit-learn objects, alone or in a list.
        By default `"lda"`, and `"ridge"` for numbers.
    target
        What to predict in place of the labels: one kept column of classes or numbers, or several of findings,
        which hold 1, 0, or -1 or a blank where that is unknown.
    task
        `"class"`, `"multilabel"` or `"regression"`; by default the one that the target suggests.
    covariates
        Kept columns such as age and sex. They are scored alone, and joined to each configuration.
    positive
        The class or finding whose sensitivity, specificity, predictive values and calibration are wanted.
    at
        `"specificity=0.9"` or `"sensitivity=0.9"`: call it positive at the threshold that gives this on training rows.
    select
        Selectors to fit in each fold, such as `"anova(top=100)"`. `>` chains them, and `"none"` keeps all columns.
    combine
        Also try every subset of each `+` expression.
    views
        Stored views to add to the training rows: `"flip"`, `"rotate"` or both.
    per_class
        Bring each class to this many training rows: by a seeded cut if it has more, by views if it has fewer.
    test_dataset
        Train on all the chosen rows and score this other dataset, once. Folds of the training rows pick what to test.
    patient_ids
        Where both datasets have a patient id: `"shared"` if it means one person, whose test images are then left out,
        or `"separate"` if each source numbers its own. By default such an id is an error, unless something confirms it.
    rank_by
        The metric that picks the winner; by default `"accuracy"` for classes, `"mae"` for numbers, and `"auc"` for
        findings or with `positive` or `covariates`. Classes have `"balanced_accuracy"`, `"macro_f1"`, `"g_mean"` and
        `"mcc"` too; findings `"average_precision"`; numbers `"rmse"`, `"r2"`, `"pearson"`, `"spearman"` and `"kappa"`.
    score_by
        `"image"` counts every image, `"group"` each patient once, and a column's name each of its slides or visits.
    pool
        `"mean"` or `"max"`: learn from and predict for each such unit's pooled features; by default each patient's.
    by
        A column to break the score down by, such as a site, or several. `"age:40:60"` makes bins of a number.
    scheduler
        The address of a dask.distributed cluster that is to do the work.
    dataset
        `NAME` or `NAME@VERSION`, which is needed where the store has several datasets.
    cv
        A number of folds (by default 5), `"holdout:0.8"`, `"sequential:0.8"`, `"split"` for the dataset's own, or
        `"by:COLUMN"` to leave out each value in turn. The features of a trained network bring their own folds.
    seed
        Shuffles the folds; by default 0.
    repeats
        How many times to cross-validate, each time with new folds; by default once.
    where
        Conditions that choose rows, such as `"view=PA,AP"`, `"label!=todo"` or `"age>60"`.
    relabel
        Classes or findings to rename or merge, such as `"viral=pneumonia"`. `"*=other"` renames all the rest.
    groups
        Whether copies and patients stay on one side of every split. False inflates scores.
    copies
        Whether near-copies are looked for. With False, patients and identical files still stay together.

    Returns
    -------
    Run
        The `results` from best to worst, and the `winner` with its score corrected for having been picked.
        Its `verdict` says whether that score should be reported.
        A configuration that fails is listed in `findings.failures`.

    Examples
    --------
    >>> import featurestore as fs
    >>> run = fs.evaluate("store", "lbp+hog", "lda,knn", combine=True)
    >>> len(run.results)
    6
    >>> low, high = run.winner.corrected_interval
    """
    from featurestore.evaluation.evaluate import evaluate

    return evaluate(Store.of(store), request_from(EvaluateRequest, locals()))


def run(
    store: StoreLike,
    pipeline: str | Path,
    images: Images | None = None,
    *,
    dataset: str | None = None,
    settings: Mapping[str, Any] | None = None,
    as_published: bool = False,
    report: str | Path | None = None,
    device: str = "auto",
    labels: Tables = None,
    path_column: str | None = None,
    label_column: Several | None = None,
    group_column: str | None = None,
    keep_column: Several = (),
    pattern: str | None = None,
    exclude: Several = (),
    spellings: str | None = None,
) -> "Study":
    """Run a whole study: add the images, extract and train what is missing, and evaluate each step.

    Parameters
    ----------
    store
        A `Store`, or its folder or `s3://bucket/prefix`.
    pipeline
        `"recommended"`, `"ensemble"`, `"concatenation"`, `"res-kelm"`, `"shufflenet"`, or the path of a TOML file.
    images
        Images to `add` first. Without them, the stored dataset is used.
    dataset
        The dataset's name, which is needed where the store has several.
    settings
        New values for the pipeline's settings, or for `cv`, `seed`, `repeats`, `where` and `relabel` in all steps.
    as_published
        Also score each step as the papers did, with ungrouped folds and the uncorrected winner.
    report
        A file to write the study's report to, in a format that `report` offers.
    device
        As in `extract`.
    labels, path_column, label_column, group_column, keep_column, pattern, exclude, spellings
        How `images` get their labels and patients, as in `add`.

    Returns
    -------
    Study
        The `steps`, each with its saved `run`, and any `failures`.

    Examples
    --------
    >>> import featurestore as fs
    >>> study = fs.run("store", "recommended", "xrays", settings={"backbones": "hog@32,pixels@8", "folds": 3})
    >>> study.failures
    []
    """
    from featurestore.studies.running import run

    return run(Store.of(store), request_from(RunRequest, locals()))
