"""A pydicom decoding plugin, on imagecodecs.

pydicom's own choice for lossless and 12-bit JPEG is under the GPL. One fixed decoder per syntax also means that
a vector does not depend on which other plugins happen to be installed.
"""

import imagecodecs
from pydicom import uid
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

from featurestore.arrays import Array

from .limits import check_extent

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
    check_extent(samples.shape[1], samples.shape[0])
    runner.set_option("bits_allocated", 8 * samples.itemsize)
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", 0)
    return samples.tobytes()


def _samples(stream: bytes, runner: DecodeRunner) -> Array:
    if runner.transfer_syntax in uid.JPEGLSTransferSyntaxes:
        return imagecodecs.jpegls_decode(stream)
    if runner.transfer_syntax in uid.JPEG2000TransferSyntaxes:
        if runner.photometric_interpretation in ("YBR_ICT", "YBR_RCT"):
            runner.set_option("photometric_interpretation", "RGB")
        return imagecodecs.jpeg2k_decode(stream, planar=False)
    # The samples stay in the space that they were stored in, and pydicom converts them as the header says.
    space = "GRAYSCALE" if runner.samples_per_pixel == 1 else "RGB"
    return imagecodecs.jpeg8_decode(stream, colorspace=space, outcolorspace=space)
