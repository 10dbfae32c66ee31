"""Why some files gave no picture."""

from collections.abc import Mapping

from .root import Root, checked_name


class Failures:
    """A failure explains a missing row and no more: an image that was extracted later keeps its entry."""

    def __init__(self, root: Root) -> None:
        self._root = root

    def record(self, reasons: Mapping[str, str]) -> None:
        """What follows a reason's colon stays out: a codec's own words may quote the file, patient's name and all."""
        for image, reason in reasons.items():
            cause = reason.partition(": ")[0]
            self._root.ensure(f"failures/{checked_name('hash', image)}", cause.encode(errors="replace"))

    def load(self) -> dict[str, str]:
        """The reason for each hash."""
        images = self._root.names("failures")
        reasons = self._root.map(self._root.read, [f"failures/{image}" for image in images])
        found = zip(images, reasons, strict=True)
        return {image: reason.decode(errors="replace") for image, reason in found if reason is not None}
