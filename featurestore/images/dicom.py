"""DICOM files as a viewer shows them."""

import zlib
from io import BytesIO
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.filereader import read_dataset, read_preamble
from pydicom.multival import MultiValue
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut, apply_voi

from featurestore.arrays import Array, Bytes
from featurestore.errors import UnreadableImageError
from featurestore.feedback import quietly
from featurestore.images.depth import stretch, to_8_bits
from featurestore.images.dicom_codecs import SYNTAXES, decoder_for
from featurestore.images.formats import check_extent, check_length

_HEADER_BYTES = 2**22
_ROOM_FOR_TAGS = 2**25
_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_SYNTAX_BY_ENCODING: dict[object, uid.UID] = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def read_dicom(data: bytes) -> tuple[Image.Image, str]:
    """The 8-bit image, and the file's photometric interpretation and depth."""
    if (header := _deflated_header(stream := BytesIO(data))) is not None:
        _check_inflated(header, stream.read())
    file = dcmread(BytesIO(data), force=True)
    if not any(element in file for element in _PIXEL_ELEMENTS):
        raise UnreadableImageError("a DICOM file without pixel data: a report, a plan, or one cut short")
    if not (file.get("Columns") and file.get("Rows")):
        raise UnreadableImageError("a DICOM file that does not give its rows and columns")
    _check_header(file)
    stored, photometric = _stored_values(file), file.PhotometricInterpretation
    if photometric == "PALETTE COLOR":
        pixels = to_8_bits(apply_color_lut(stored, file))
    elif stored.ndim == 3:
        pixels = to_8_bits(stored)
    else:
        pixels = _values_of_interest(apply_modality_lut(stored, file), file)
        if photometric == "MONOCHROME1" or file.get("PresentationLUTShape") == "INVERSE":
            pixels = 255 - pixels
    return Image.fromarray(pixels), f"{photometric};{file.get('BitsStored', file.BitsAllocated)}"


def patient_of(path: str) -> str:
    """The file's patient id; empty if it has none, or is damaged, which decoding will report."""
    try:
        with quietly(), Path(path).open("rb") as stream:
            if (file := _deflated_header(stream)) is None:
                file = dcmread(path, force=True, stop_before_pixels=True, specific_tags=["PatientID"])
            return str(file.get("PatientID") or "").strip()
    except Exception:
        return ""


def _check_header(file: Dataset) -> None:
    check_extent(file.get("Columns") or 0, file.get("Rows") or 0, int(file.get("NumberOfFrames") or 1))


def _deflated_header(stream: BinaryIO) -> Dataset | None:
    """The tags that describe a deflated file's image, leaving the stream where deflation starts; else None.

    pydicom inflates a whole file, of any size, before it reads one tag.
    """
    read_preamble(stream, force=True)
    meta = read_dataset(stream, False, True, stop_when=lambda tag, *_: tag.group != 2)
    if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return None
    start = stream.tell()
    tags = zlib.decompressobj(-zlib.MAX_WBITS).decompress(stream.read(_HEADER_BYTES), _HEADER_BYTES)
    stream.seek(start)
    return read_dataset(BytesIO(tags), False, True, stop_when=lambda tag, *_: not 0 < tag.group <= 0x28)


def _check_inflated(header: Dataset, deflated: bytes) -> None:
    _check_header(header)
    promised = prod(header.get(tag) or 1 for tag in ("Rows", "Columns", "SamplesPerPixel", "BitsAllocated")) // 8
    check_length(promised)
    room = promised + _ROOM_FOR_TAGS
    if len(zlib.decompressobj(-zlib.MAX_WBITS).decompress(deflated, room)) == room:
        raise UnreadableImageError("a deflated DICOM file that holds far more than its header says")


def _stored_values(file: Dataset) -> Array:
    """(rows, columns), or (rows, columns, 3) in RGB."""
    if not file.file_meta.get("TransferSyntaxUID"):
        file.file_meta.TransferSyntaxUID = _SYNTAX_BY_ENCODING[file.original_encoding]
    syntax = file.file_meta.TransferSyntaxUID
    decoder = decoder_for(syntax) if syntax in SYNTAXES else get_decoder(syntax)
    stored, layout = decoder.as_array(file, decoding_plugin="pydicom" if syntax == uid.RLELossless else "")
    # pydicom also returns frames that the header does not own up to.
    check_extent(file.Columns, file.Rows, int(layout["number_of_frames"]))
    return stored * np.uint8(255) if file.BitsAllocated == 1 else stored


def _values_of_interest(values: Array, file: Dataset) -> Bytes:
    """The grey levels that the VOI LUT, or else the first window, makes of the values (PS3.3 C.11.2)."""
    if tables := file.get("VOILUTSequence"):
        bits = tables[0].LUTDescriptor[2]
        return stretch(apply_voi(np.rint(values).astype(np.int64), file), 0, 2**bits - 1)
    centre, width = _first(file, "WindowCenter"), _first(file, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return to_8_bits(values)
    function = file.get("VOILUTFunction")
    if function == "SIGMOID":
        return stretch(np.tanh(2 * (values - centre) / width), -1, 1)
    black = centre - width / 2
    return stretch(values, black, black + (width if function == "LINEAR_EXACT" or width <= 1 else width - 1))


def _first(file: Dataset, keyword: str) -> float | None:
    value = file.get(keyword)
    if isinstance(value, MultiValue):
        value = value[0]
    return None if value in (None, "") else float(value)
