"""Where a network's weights are: downloaded once, or a file of the user's own."""

import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError

import msgspec

from featurestore.datasets.hashing import hash_files
from featurestore.drafts import replacing
from featurestore.errors import WeightsError
from featurestore.extractors.extractor import Kit
from featurestore.extractors.networks.cards import Card
from featurestore.extractors.networks.checkpoints import read_state, unwrapped
from featurestore.extractors.networks.hub import NotOnHub, hub_file
from featurestore.machine import cache_folder

RANDOM = "random"


def sha256_of(file: Path) -> str:
    if not (digest := hash_files([str(file)])[0]):
        raise WeightsError(f"The weights file {file} cannot be read. Check its path and permissions.")
    return digest


def weights_of(kit: Kit, card: Card) -> Path | bytes | None:
    """The very weights that a spec names; None for random ones."""
    spec = kit.spec
    if spec.weights == RANDOM:
        return None
    weights = kit.weights or published(card)
    if isinstance(weights, Path) and sha256_of(weights) != spec.weights:
        raise WeightsError(
            f"{spec.full_name()} was made with other weights than those now in {weights}. "
            f"Put back the file whose SHA-256 is {spec.weights}."
        )
    return weights


def landing_place(card: Card) -> Path:
    """Where published weights are looked for first, and so where a user can put them by hand."""
    suffix = Path(card.files[0] if card.repository else card.url).suffix
    return cache_folder("weights") / f"{re.sub('[:/]', '--', card.architecture)}{suffix}"


def published(card: Card) -> Path:
    """The file of a network's published weights. Once it is here, nothing asks the internet again."""
    if not card.is_published:
        raise WeightsError(f"{card.architecture} has no published weights. Give --weights FILE --name NAME.")
    if (place := landing_place(card)).exists():
        return place
    try:
        return hub_file(card.repository, *card.files) if card.repository else _from_url(card)
    except NotOnHub as error:
        raise _not_downloaded(card, error.url, error) from error


def _from_url(card: Card) -> Path:
    from huggingface_hub import constants

    if constants.HF_HUB_OFFLINE:
        raise _not_downloaded(card, card.url, "HF_HUB_OFFLINE is set")
    from torch.hub import HASH_REGEX, download_url_to_file

    place, checksum = landing_place(card), HASH_REGEX.search(Path(card.url).name)
    try:
        download_url_to_file(card.url, str(place), checksum[1] if checksum else None, sys.stderr.isatty())
    except (OSError, HTTPException, RuntimeError) as error:
        if isinstance(error, HTTPError):
            error.close()
        raise _not_downloaded(card, card.url, error) from error
    return place


def _not_downloaded(card: Card, url: str, cause: object) -> WeightsError:
    reason = str(cause).strip().partition("\n")[0]
    return WeightsError(
        f"The weights of {card.architecture} could not be downloaded: {reason}\n"
        f"Fetch {url}\nand save it as {landing_place(card)}"
    )


@dataclass(frozen=True)
class OwnWeights:
    """What this user's cache knows of a weights file, so that planning needs no torch."""

    path: str
    digest: str
    lengths: dict[str, int]
    """The first dimension of each tensor."""

    @classmethod
    def of(cls, file: Path, card: Card) -> "OwnWeights":
        digest = sha256_of(file)
        if known := cls._recall(digest):
            lengths = known.lengths
        elif card.library == "onnx":
            lengths = {}
        else:
            lengths = {name: len(tensor) for name, tensor in read_state(file).items() if tensor.ndim}
        own = cls(str(file), digest, lengths)
        with replacing(cache_folder("own-weights") / digest) as draft:
            draft.write_bytes(msgspec.json.encode(own))
        return own

    def classes(self, card: Card) -> int:
        return card.classes if card.library == "onnx" else unwrapped(self.lengths, card).get(f"{card.head}.weight", 0)

    @classmethod
    def find(cls, digest: str) -> Path | None:
        """The file with this digest that was last used, if it is still there and unchanged."""
        known = cls._recall(digest) if digest.isalnum() else None
        return Path(known.path) if known and hash_files([known.path]) == [digest] else None

    @classmethod
    def _recall(cls, digest: str) -> "OwnWeights | None":
        with suppress(OSError, msgspec.DecodeError):
            return msgspec.json.decode((cache_folder("own-weights") / digest).read_bytes(), type=cls)
        return None
