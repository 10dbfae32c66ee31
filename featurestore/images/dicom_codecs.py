"""A pydicom decoding plugin, on imagecodecs.

pydicom's own choice for lossless and 12-bit JPEG is under the GPL. One fixed decoder per syntax also
means that a vector does not depend on which other plugins happen to be installed.
"""

from typing import Any

import imagecodecs
from pydicom import uid
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

from featurestore.arrays import Array

_JPEG = (uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1, uid.JPEGBaseline8Bit)
SYNTAXES = (*_JPEG, *uid.JPEGLSTransferSyntaxes, *uid.JPEG2000TransferSyntaxes)


def decoder_for(syntax: uid.UID) -> Decoder:
    """A decoder of our own, which leaves pydicom's shared ones as they are."""
    decoder = Decoder(syntax)
    decoder.add_plugin("imagecodecs", (__name__, "decode_frame"))
    return decoder


def is_available(syntax: str) -> bool:
    """pydicom asks this of every plugin."""
    return syntax in SYNTAXES


def decode_frame(stream: bytes, runner: DecodeRunner) -> bytes:
    samples = _samples(stream, runner)
    if samples.shape[:2] != (runner.rows, runner.columns):
        raise ValueError(f"the pixel data has the shape {samples.shape}, which the header contradicts")
    runner.set_option("bits_allocated", 8 * samples.itemsize)
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", 0)
    return samples.tobytes()


def _samples(stream: bytes, runner: DecodeRunner) -> Array:
    # A stream that is larger than the header promised does not fit, and is refused before it is decoded.
    room: Any = bytearray(runner.rows * runner.columns * runner.samples_per_pixel * 4)
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        return imagecodecs.jpegls_decode(stream, out=room)
    if runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
        return imagecodecs.jpeg2k_decode(stream, planar=False, out=room)
    # The samples stay in the space that they were stored in, and pydicom converts them as the header says.
    space = "GRAYSCALE" if runner.samples_per_pixel == 1 else "RGB"
    return imagecodecs.jpeg8_decode(stream, colorspace=space, outcolorspace=space, out=room)
