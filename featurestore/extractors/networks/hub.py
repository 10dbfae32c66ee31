"""Files on the Hugging Face hub. Each is downloaded once, and after that nothing asks the internet."""

import hashlib
import logging
import os
from contextlib import suppress
from pathlib import Path

from featurestore.drafts import replacing
from featurestore.errors import WeightsError
from featurestore.machine import cache_folder

_VARIABLES = "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HOME", "XDG_CACHE_HOME", "HOME"
"""Those that move the hub's cache."""


class NotOnHub(Exception):
    """The text says why a file could not be had."""

    def __init__(self, reason: object, url: str) -> None:
        super().__init__(str(reason).strip().partition("\n")[0])
        self.url = url


def hub_file(repository: str, *names: str) -> Path:
    """The first of these files that the repository has.

    Asking the hub's client where it keeps a file takes a fifth of a small extraction, so its answer is kept.
    """
    question = repr([repository, names, *map(os.environ.get, _VARIABLES)])
    pointer = cache_folder("hub-files") / hashlib.sha256(question.encode()).hexdigest()
    with suppress(OSError, ValueError, IndexError):
        file = Path(pointer.read_text("utf-8"))
        snapshot = file.parents[names[0].count("/")]
        if file.is_file() and (snapshot.parents[1] / "refs" / "main").read_text("utf-8") == snapshot.name:
            return file
    file = _fetched(repository, names)
    with suppress(OSError), replacing(pointer) as draft:
        draft.write_text(str(file.absolute()), "utf-8")
    return file


def _fetched(repository: str, names: tuple[str, ...]) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.errors import GatedRepoError

    for name in names:
        if isinstance(cached := hub.try_to_load_from_cache(repository, name), str):
            return Path(cached)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    errors = []
    for name in names:
        try:
            return Path(hub.hf_hub_download(repository, name))
        except GatedRepoError as error:
            raise WeightsError(
                f"{repository} is a gated model. Ask for access at https://huggingface.co/{repository}\n"
                "Then log in with `hf auth login`, or set HF_TOKEN, and run this again."
            ) from error
        except Exception as error:  # Its HTTP client's errors share no base with its own.
            errors.append(error)
    raise NotOnHub(errors[0], hub.hf_hub_url(repository, names[0])) from errors[0]
