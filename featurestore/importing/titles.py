"""What the columns and arrays of a file hold, going by their names."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from shlex import quote

from featurestore.cohorts.copies.known import COPY_OF
from featurestore.datasets.dataset import CORE_COLUMNS
from featurestore.datasets.label_table import GROUP_NAMES, LABEL_NAMES, SOURCE_NAMES, title_key
from featurestore.errors import UsageError
from featurestore.wording import examples

_ROLES = {
    "hash": ["sha256|hashes"],
    "path": ["(image|img)?(file|path)(name|path)?s?", "(image|img)(name|id)?s?", "names?", "ids?"],
    "label": [LABEL_NAMES.pattern, "targets|y"],
    "group": ["groups", f"(?:{GROUP_NAMES.pattern})s?", f"(?:{SOURCE_NAMES.pattern})s?"],
    "split": ["splits|subset|partition"],
    COPY_OF: [],
}
"""For each of a dataset's columns, the names that it may have besides its own, from the likeliest on."""


def roles_of(titles: Collection[str]) -> dict[str, str]:
    """The title that gives each of a dataset's own columns, where one does."""
    roles = {role: role for role in _ROLES if role in titles}
    for role, patterns in _ROLES.items():
        for pattern in (title_key(role), *patterns):
            if role not in roles and (found := [each for each in titles if re.fullmatch(pattern, title_key(each))]):
                if len(found) > 1:
                    raise UsageError(f"Any of {examples(found)} could give the {role}. Rename one of them to {role!r}.")
                roles[role] = found[0]
    return roles


def vector_columns(titles: Sequence[str], globs: Sequence[str], lists: Sequence[str] = ()) -> list[str]:
    """Those that `globs` name; by default those that `export` wrote, or the one series such as `f0`, `f1`.

    `lists` hold a whole vector in each cell. No column is taken just for being numeric: it might be the label.
    """
    roles = roles_of(titles).values()
    free = [title for title in titles if title.strip() and title not in roles]
    if globs:
        fitting = {glob: {title for title in free if title == glob or fnmatchcase(title, glob)} for glob in globs}
        for glob in (glob for glob in globs if not fitting[glob]):
            raise UsageError(f"--vectors {quote(glob)} fits no column. The file has: {examples(free, 20)}.")
        return list(filter(set().union(*fitting.values()).__contains__, free))
    series = _series(free)
    exported = [title for own in series.values() if own[0].endswith(".0") for title in own]
    if exported and ({*CORE_COLUMNS} <= {*titles} or 2 * len(exported) > len(free)):
        return exported
    choices = {glob: own for glob, own in series.items() if len(own) > 1} | {title: [title] for title in lists}
    # Among named features, two such as Imc1 and Imc2 are no series.
    if len(choices) == 1 and (lists or 2 * len(*choices.values()) > len(free)):
        return choices.popitem()[1]
    raise UsageError(
        f"It is not clear which columns hold the vectors, among: {examples(free, 10)}. "
        f"Name them, as in: --vectors {quote(','.join(choices) or 'original_*')}"
    )


def _series(titles: Sequence[str]) -> dict[str, list[str]]:
    """For each glob such as `f*`, the titles that have a number there, in its order."""
    numbered = defaultdict(list)
    for title in titles:
        if found := re.fullmatch(r"(.*?)([0-9]{1,9})", title.strip()):
            numbered[f"{found[1]}*"].append((int(found[2]), title))
    return {glob: [title for _, title in sorted(own)] for glob, own in numbered.items()}
