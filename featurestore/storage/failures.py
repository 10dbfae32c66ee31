"""Why some files gave no picture."""

from collections.abc import Mapping

from .root import Root, checked_name


class Failures:
    """A failure explains a missing row and no more: an image that was extracted later keeps its entry."""

    def __init__(self, root: Root) -> None:
        self._root = root

    def record(self, reasons: Mapping[str, str]) -> None:
        for image, reason in reasons.items():
            self._root.ensure(f"failures/{checked_name('hash', image)}", reason.encode(errors="replace"))

    def load(self) -> dict[str, str]:
        """The reason for each hash."""
        images = self._root.names("failures")
        reasons = self._root.map(self._root.read, [f"failures/{image}" for image in images])
        found = zip(images, reasons, strict=True)
        return {image: reason.decode(errors="replace") for image, reason in found if reason is not None}
