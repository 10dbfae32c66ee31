"""Files that killed writers left behind, and that no marker commits."""

from collections import defaultdict

from .documents import MARKER
from .folder import TEMPORARY
from .store import Store


def leftovers(store: Store) -> dict[str, float]:
    """The key of each, with the time of its latest write. A writer that is still at work shows here too."""
    files = {key: time for area in store.root.names("") for key, time in store.root.walk(area).items()}
    homes = store.models, store.runs.shared
    used = {record.key: record.folder for home in homes for record in home.sound(home.ids())}
    latest: dict[str, float] = defaultdict(float)
    for key, time in files.items():
        if leftover := _leftover(key, files, used):
            latest[leftover] = max(latest[leftover], time)
    return dict(latest)


def _leftover(key: str, files: dict[str, float], used: dict[str, str]) -> str | None:
    parts = key.split("/")
    if parts[0] == "features" and len(parts) > 3:
        segment = "/".join(parts[:3])
        if f"{segment}/{MARKER}" not in files:
            return segment
    elif parts[0] in ("models", "runs") and len(parts) > 3 and parts[-1] != MARKER:
        record, folder = "/".join(parts[:-2]), "/".join(parts[:-1])
        is_lost_race = used.get(record, folder) != folder
        if not parts[-1].startswith(TEMPORARY) and (is_lost_race or f"{record}/{MARKER}" not in files):
            return folder
    return key if parts[-1].startswith(TEMPORARY) else None
