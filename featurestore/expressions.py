"""The little language of options: `lbp(points=8)@256+resnet50:logits`, `relieff>nca(top=100)`, `svm(c=1|10)`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, TypeVar, get_type_hints

import msgspec

from featurestore.errors import UsageError, unknown

MAX_LENGTH = 4000
MAX_DEPTH = 4

_NAME = r"\w[\w.\-]*"
_BACKBONE = rf"[^,+()|=>]*?\.(?i:onnx)\b(?![.\-/\\])|(?:(?:hf-hub|open_clip):)?{_NAME}/{_NAME}|{_NAME}"
"""A file, a repository on the hub, or a plain name."""
_VALUE = r"(?:[^\s(),|=]|\([^()]*\))+"
_Settings = TypeVar("_Settings")


@dataclass(frozen=True)
class Term:
    """`name(argument, key=value|alternative)@size:layer#digest`, where all but the name may be left out."""

    name: str
    arguments: tuple["Term", ...] = ()
    settings: Mapping[str, tuple[str, ...]] = field(default_factory=dict, hash=False)
    size: int | None = None
    layer: str | None = None
    digest: str | None = None
    source: str = field(default="", compare=False)
    start: int = field(default=0, compare=False)

    def __str__(self) -> str:
        inside = [*map(str, self.arguments), *(f"{k}={'|'.join(v)}" for k, v in self.settings.items())]
        brackets = f"({','.join(inside)})" if inside else ""
        marks = zip("@:#", (self.size, self.layer, self.digest), strict=True)
        return self.name + brackets + "".join(f"{mark}{part}" for mark, part in marks if part is not None)

    @property
    def stem(self) -> str:
        """What the features of a backbone are called: a repository's or a file's own name."""
        return re.sub(r"[^\w.\-]", "_", re.sub(r"(?i)^.*[/\\]|\.onnx$", "", self.name))

    def error(self, message: str, at: str = "") -> UsageError:
        """An error that marks this term, or the text `at` within it."""
        return _marked(message, self.source, max(self.source.find(at, self.start), self.start))

    def single_settings(self) -> dict[str, str]:
        """The settings of a term that takes neither members nor alternatives."""
        if self.arguments:
            raise self.arguments[0].error(f"Write the settings of {self.name} as key=value.")
        for key, values in self.settings.items():
            if len(values) > 1:
                raise self.error(f"{self.name} takes one value for {key}.", at="|")
        return {key: values[0] for key, values in self.settings.items()}

    def build(self, kind: type[_Settings], settings: Mapping[str, str] | None = None) -> _Settings:
        """The dataclass `kind`, filled from `settings` (by default this term's) and checked by its types."""
        hints = get_type_hints(kind, include_extras=True)
        known = [each.name for each in fields(kind)]  # type: ignore[arg-type]
        values: dict[str, Any] = {}
        for key, text in (self.single_settings() if settings is None else settings).items():
            if key.lower() not in known:
                raise self.error(unknown(f"{self.name} setting", key, known), at=key)
            try:
                number_or_word = f"0{text}" if text.startswith(".") else text
                values[key.lower()] = msgspec.convert(number_or_word, hints[key.lower()], strict=False)
            except msgspec.ValidationError as error:
                raise self.error(f"{key}={text} does not suit {self.name}: {error}.", at=key) from None
        return kind(**values)


def parse_chains(expressions: str | Iterable[str], joiner: str) -> list[tuple[Term, ...]]:
    """Comma lists of terms joined by `joiner`: `a+b,c` gives [(a, b), (c,)]."""
    texts = [expressions] if isinstance(expressions, str) else expressions
    return [chain for text in texts for chain in _Parser(text).chains(joiner)]


def parse_terms(expressions: str | Iterable[str]) -> list[Term]:
    """Comma lists of single terms."""
    return [term for chain in parse_chains(expressions, ",") for term in chain]


def parse_sum(expression: str) -> list[Term]:
    """The distinct terms of one `+` expression."""
    first, *others = parse_chains(expression, "+")
    if others:
        raise others[0][0].error("Join feature groups with +, not with a comma.")
    return list(dict.fromkeys(first))


def group_names(terms: list[Term]) -> list[str]:
    """The terms as typed, but without their hashes where those tell none of them apart."""
    short = [str(replace(term, digest=None)) for term in terms]
    return [name if short.count(name) == 1 else str(term) for name, term in zip(short, terms, strict=True)]


def _marked(message: str, source: str, place: int) -> UsageError:
    return UsageError(f"{message}\n  {source}\n  {' ' * place}^" if source else message)


class _Parser:
    def __init__(self, source: str) -> None:
        if len(source) > MAX_LENGTH:
            raise UsageError(f"An expression may have {MAX_LENGTH} characters; this one has {len(source)}.")
        self.source, self.place = source, 0

    def take(self, pattern: str) -> str | None:
        found = re.compile(rf"\s*({pattern})\s*").match(self.source, self.place)
        if found is None:
            return None
        self.place = found.end()
        return found[1]

    def expect(self, pattern: str, what: str) -> str:
        if (text := self.take(pattern)) is None:
            raise _marked(f"Expected {what}.", self.source, self.place)
        return text

    def chains(self, joiner: str) -> list[tuple[Term, ...]]:
        chains: list[tuple[Term, ...]] = []
        while not chains or self.take(","):
            chain = [self.term(0)]
            while self.take(re.escape(joiner)):
                chain.append(self.term(0))
            chains.append(tuple(chain))
        self.expect(r"\Z", f"'{joiner}' or the end")
        return chains

    def term(self, depth: int) -> Term:
        if depth > MAX_DEPTH:
            raise _marked(f"Brackets may nest {MAX_DEPTH} deep.", self.source, self.place)
        self.take("")
        start, name = self.place, self.expect(_BACKBONE, "a name")
        parts: dict[str, Any] = {}
        while mark := self.take("[(@:#]"):
            before = self.place - 1
            if mark == "(":
                part: dict[str, Any] = self.brackets(depth)
            elif mark == "@":
                part = {"size": int(self.expect(r"[1-9][0-9]{0,5}", "a size in pixels"))}
            elif mark == ":":
                part = {"layer": self.expect(r"\w+(?:\.\w+)*", "a layer")}
            else:
                part = {"digest": self.expect(r"[0-9a-f]+", "a hash")}
            if part.keys() & parts.keys():
                raise _marked(f"{name} has two '{mark}' parts.", self.source, before)
            parts |= part
        return Term(name, source=self.source, start=start, **parts)

    def brackets(self, depth: int) -> dict[str, Any]:
        arguments: list[Term] = []
        settings: dict[str, tuple[str, ...]] = {}
        while not self.take(r"\)"):
            if arguments or settings:
                self.expect(",", "',' or ')'")
            start = self.place
            if (key := self.take(r"\w+(?=\s*=)")) is None:
                arguments.append(self.term(depth + 1))
                continue
            if key in settings:
                raise _marked(f"{key} is set twice.", self.source, start)
            self.take("=")
            settings[key] = (self.expect(_VALUE, "a value"),)
            while self.take(r"\|"):
                settings[key] += (self.expect(_VALUE, "a value"),)
        return {"arguments": tuple(arguments), "settings": settings}
