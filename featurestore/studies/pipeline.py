"""Pipeline files: finding one, checking it, and turning its steps into requests."""

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from featurestore.errors import UsageError, unknown
from featurestore.evaluation.trial import check
from featurestore.expressions import MAX_LENGTH
from featurestore.reporting.report import SECTIONS
from featurestore.requests import EvaluateRequest, Split, TrainRequest

TRAINED = "{trained}"
"""Stands, in a step's features, for the network that the step trains."""
MAX_BYTES, MAX_STEPS, _MAX_NESTING = 100_000, 500, 4

_T = TypeVar("_T")
_SPLIT = [each.name for each in fields(Split) if each.name != "dataset"]
_EVALUATE = [each.name for each in fields(EvaluateRequest) if each.name not in ("dataset", "scheduler")]
_TRAIN = [each.name for each in fields(TrainRequest) if each.name not in (*_SPLIT, "dataset", "device")]


@dataclass(frozen=True, kw_only=True)
class Outline:
    """How a step is shown."""

    title: str = ""
    each: str = ""
    """A setting that holds a list. The step is run once for each of its values."""
    headline: str = ""
    """The classifier that stands for the step. Without one it is the winner, corrected."""
    show: tuple[str, ...] = tuple(name for name in SECTIONS if name != "audit")


@dataclass(frozen=True)
class Step:
    outline: Outline
    value: Any
    """Of the setting that the step goes through, if there is one."""
    request: EvaluateRequest
    train: TrainRequest | None

    @property
    def name(self) -> str:
        title, each = self.outline.title, self.outline.each
        return f"{title}, {each} {self.value}" if each else title


@dataclass(frozen=True)
class Pipeline:
    title: str
    about: str
    steps: list[Step]


def shipped() -> dict[str, Path]:
    folder = Path(str(files("featurestore.pipelines")))
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def load(pipeline: str | Path, overrides: Mapping[str, Any]) -> Pipeline:
    """A pipeline by name or path, with every step checked."""
    path = shipped().get(str(pipeline), Path(pipeline))
    if not path.is_file():
        raise UsageError(f"{unknown('pipeline', str(pipeline), shipped())} A file of that name would do too.")
    if path.stat().st_size > MAX_BYTES:
        raise UsageError(f"{path} is larger than a pipeline may be, {MAX_BYTES:,} bytes.")
    try:
        text = path.read_text(encoding="utf-8-sig")
        top = tomllib.loads(text)
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise UsageError(f"{path} is not TOML in UTF-8: {error}") from None
    place = _Place(path, text.split("\n"))
    place.check_keys(top, _File.__struct_fields__)
    file = place.convert(top, _File)
    if not file.step:
        raise place.error("A pipeline needs at least one [[step]].")
    settings, forced = _overridden(file.settings, overrides)
    starts = [n for n, line in enumerate(place.lines) if re.match(r"\s*\[\[\W*step\W*\]\]", line)]
    steps: list[Step] = []
    for number, table in enumerate(file.step):
        steps += _steps(_forcing(table, forced), settings, replace(place, start=starts[number] if starts else 0))
        if len(steps) > MAX_STEPS:
            raise place.error(f"A pipeline may make {MAX_STEPS} runs at most.")
    if not steps:
        raise UsageError(f"Every step of {path} goes through an empty list, so there is nothing to run. Give a value.")
    return Pipeline(file.title or path.stem, " ".join(file.about.split()), steps)


class _File(msgspec.Struct):
    title: str = ""
    about: str = ""
    settings: dict[str, Any] = {}
    step: list[dict[str, Any]] = []


@dataclass(frozen=True)
class _Place:
    """A table of the file. TOML parsers keep no line numbers, so keys are looked for from the table's start."""

    path: Path
    lines: list[str]
    start: int = 0

    def error(self, message: str, key: str = "") -> UsageError:
        pattern = re.compile(rf"[^#]*?(?<![\w-]){re.escape(key)}['\"]?\s*[=\].]")
        found = (n for n in range(self.start, len(self.lines)) if key and pattern.match(self.lines[n]))
        return UsageError(f"{self.path}, line {next(found, self.start) + 1}: {message}")

    def check_keys(self, table: Mapping[str, Any], known: Collection[str]) -> None:
        for key in table:
            if key not in known:
                raise self.error(unknown("key", key, known), key)

    def convert(self, table: Any, kind: type[_T]) -> _T:
        try:
            return msgspec.convert(table, kind, strict=False)
        except msgspec.ValidationError as error:
            key = re.search(r"`\$\.(\w+)", str(error))
            raise self.error(f"{error}.".replace("`$.", "`"), key[1] if key else "") from None


def _overridden(settings: dict[str, Any], overrides: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings after `--set`, and the split options that it forces on every step."""
    forceable = [name for name in _SPLIT if name != "groups"]
    settings, forced = dict(settings), dict[str, Any]()
    for key, value in overrides.items():
        if key not in settings and key not in forceable:
            raise UsageError(unknown("setting", key, {*settings, *forceable}))
        if isinstance(settings.get(key), list) and not isinstance(value, list | tuple):
            value = [each.strip() for each in re.findall(r"(?:[^,(]|\([^)]*\))+", str(value).strip("[]"))]
        (settings if key in settings else forced)[key] = value
    return settings, forced


def _forcing(table: dict[str, Any], forced: dict[str, Any]) -> dict[str, Any]:
    """A step under the forced options. Conditions and renames add to its own, which are part of what it studies."""
    both = {"where", "relabel"} & table.keys() & forced.keys()
    return table | forced | {key: [*_as_list(table[key]), *_as_list(forced[key])] for key in both}


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _steps(table: dict[str, Any], settings: dict[str, Any], place: _Place) -> Iterator[Step]:
    shown = [each.name for each in fields(Outline)]
    place.check_keys(table, [*shown, *_EVALUATE, "train"])
    each = str(table.get("each", ""))
    if each and not isinstance(settings.get(each), list | tuple):
        raise place.error(
            unknown("list setting", each, (k for k, v in settings.items() if isinstance(v, list))), "each"
        )
    for value in settings[each] if each else [None]:
        own = {key: _filled(key, entry, settings | {each: value}, place) for key, entry in table.items()}
        outline = place.convert({"title": "Results"} | own, Outline)
        if strange := set(outline.show) - SECTIONS.keys():
            raise place.error(unknown("section", min(strange), SECTIONS), "show")
        request, train = place.convert(own, EvaluateRequest), None
        if "train" in own:
            place.check_keys(options := place.convert(own["train"], dict[str, Any]), _TRAIN)
            train = place.convert({key: own[key] for key in _SPLIT if key in own} | options, TrainRequest)
        step = Step(outline, value, request, train)
        _check(step, place)
        yield step


def _filled(key: str, entry: Any, settings: Mapping[str, Any], place: _Place) -> Any:
    """The entry with each `{setting}` replaced, in the values of other settings too.

    A list gives a copy of the feature group for each value, as `{backbones}:logits` gives `a:logits+b:logits`.
    Anywhere else it gives a comma list.
    """
    if isinstance(entry, dict):
        return {name: _filled(name, each, settings, place) for name, each in entry.items()}
    if isinstance(entry, list):
        return [_filled(key, each, settings, place) for each in entry]

    def text(found: re.Match[str]) -> str:
        if (value := settings.get(found[1])) is None:
            raise place.error(unknown("setting", found[1], filter(None, settings)), key)
        return ("+" if key == "features" else ",").join(f"{each}{found[2]}" for each in _as_list(value))

    marks = r"(?:[@:][\w{}]+|\([^()]*\))*" if key == "features" else ""
    for _ in range(_MAX_NESTING if isinstance(entry, str) else 0):
        entry = re.sub(rf"\{{(?!trained\}})(\w+)\}}({marks})", text, entry[: MAX_LENGTH + 1])
    return entry


def _check(step: Step, place: _Place) -> None:
    if (TRAINED in str(step.request.features)) != bool(step.train):
        raise place.error(f"A step that has `train` names its network as {TRAINED} in `features`, and no other does.")
    try:
        _, chosen = check(bound(step.request, "trained"))
    except UsageError as error:
        raise place.error(str(error)) from None
    names = {each.classifier.name for each in chosen}
    if step.outline.headline.replace(" ", "") not in {"", *names}:
        raise place.error(unknown("classifier of this step", step.outline.headline, names), "headline")


def bound(request: EvaluateRequest, trained: str) -> EvaluateRequest:
    """The request with the name of a step's trained network filled in."""
    return replace(request, features=[each.replace(TRAINED, trained) for each in _as_list(request.features)])
