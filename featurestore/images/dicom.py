"""DICOM files as a viewer shows them."""

import zlib
from dataclasses import replace
from io import BytesIO
from math import prod
from typing import BinaryIO, cast

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.filereader import read_dataset, read_partial, read_preamble
from pydicom.multival import MultiValue
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut

from featurestore.arrays import Array, Mask
from featurestore.errors import UnreadableImageError
from featurestore.images.depth import Span, full_scale, stretch
from featurestore.images.dicom_codecs import SYNTAXES, decoder_for
from featurestore.images.formats import check_extent, check_length
from featurestore.images.hushing import quietly
from featurestore.images.samples import Samples, samples_of

_HEADER_BYTES = 2**22
_ROOM_FOR_TAGS = 2**25
_PIXEL_ELEMENTS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_SYNTAX_BY_ENCODING: dict[object, uid.UID] = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}


def read_dicom(data: bytes) -> tuple[Samples, str]:
    """The samples, and the file's photometric interpretation and depth."""
    if (header := _deflated_header(stream := BytesIO(data))) is not None:
        _check_inflated(header, stream.read())
    file = dcmread(BytesIO(data), force=True)
    if not any(element in file for element in _PIXEL_ELEMENTS):
        raise UnreadableImageError("a DICOM file without pixel data: a report, a plan, or one cut short")
    if not (file.get("Columns") and file.get("Rows")):
        raise UnreadableImageError("a DICOM file that does not give its rows and columns")
    _check_header(file)
    stored, photometric = _stored_values(file), file.PhotometricInterpretation
    bits = file.get("BitsStored") or file.BitsAllocated
    scale = (0, 255) if stored.dtype == np.uint8 else full_scale(stored.dtype, bits)
    if photometric == "PALETTE COLOR":
        palette = apply_color_lut(np.arange(2**bits).astype(stored.dtype), file)[:, :3]
        samples = samples_of(stretch(palette, 0, _white_of(palette, 8 * palette.itemsize))[stored], None)
    elif stored.ndim == 3:
        samples = samples_of(stored, scale)
    else:
        inverted = photometric == "MONOCHROME1" or file.get("PresentationLUTShape") == "INVERSE"
        samples = replace(_greys(stored, scale, file), inverted=inverted)
    return samples, f"{photometric};{bits}"


def patient_of(start: bytes) -> str:
    """The patient id in the start of a file; empty if it has none, or is damaged, which decoding will report."""
    try:
        with quietly():
            if (file := _deflated_header(BytesIO(start))) is None:
                file = read_partial(BytesIO(start), stop_when=lambda tag, *_: tag.group > 0x10, force=True)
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


def _greys(stored: Array, scale: Span | None, file: Dataset) -> Samples:
    """The modality's values, as its VOI LUT, its first window or else the rule for deep pixels shows them."""
    values, valid, is_deep = stored, _unpadded(stored, file), stored.dtype != np.uint8
    rescale = _part(file, "PixelValueTransformationSequence")
    slope, intercept = _first(rescale, "RescaleSlope"), _first(rescale, "RescaleIntercept")
    if tables := rescale.get("ModalityLUTSequence"):
        values, scale = _looked_up(stored, tables[0], file)
        stored, slope, intercept = values, None, None
    elif slope is not None or intercept is not None:
        values = stored * np.float64(slope or 1)
        values += intercept or 0
    if display := _values_of_interest(values, file):
        return Samples(values, display[1], is_deep, display[0], valid)
    samples = samples_of(stored, scale, valid=valid)
    black, white = sorted(end * (slope or 1) + (intercept or 0) for end in samples.span)
    return replace(samples, values=values, span=(black, white), is_deep=is_deep)


def _part(file: Dataset, sequence: str) -> Dataset:
    """Where the tags of a functional group are: an enhanced file nests them, and others have them at the top."""
    for groups in "PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence":
        if (items := file.get(groups)) and (parts := items[0].get(sequence)):
            return cast(Dataset, parts[0])
    return file


def _unpadded(stored: Array, file: Dataset) -> Mask | None:
    """Which pixels are not padding (PS3.3 C.7.5.1.1.2); None if the file declares none."""
    prefix = {"f4": "Float", "f8": "DoubleFloat"}.get(stored.dtype.str[1:], "")
    ends = np.array([_first(file, f"{prefix}PixelPadding{tag}") for tag in ("Value", "RangeLimit")], float)
    if np.isnan(ends[0]):
        return None
    ends = ends[~np.isnan(ends)]
    # Writers mix up signed and unsigned here, and the cast takes 63,536 back to -2,000.
    ends = (ends if prefix else ends.astype(np.int64)).astype(stored.dtype)
    return np.asarray((stored < ends.min()) | (stored > ends.max()))


def _values_of_interest(values: Array, file: Dataset) -> tuple[Array, Span] | None:
    """The values after the VOI LUT or else the first window, and their span (PS3.3 C.11.2); None without either."""
    display = _part(file, "FrameVOILUTSequence")
    if tables := display.get("VOILUTSequence"):
        return _looked_up(values, tables[0], file)
    centre, width = _first(display, "WindowCenter"), _first(display, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    function = display.get("VOILUTFunction")
    if function == "SIGMOID":
        return np.tanh(2 * (values - centre) / width), (-1, 1)
    black = centre - width / 2
    return values, (black, black + (width if function == "LINEAR_EXACT" or width <= 1 else width - 1))


def _looked_up(values: Array, table: Dataset, file: Dataset) -> tuple[Array, Span]:
    """The entries of a lookup table, and their span. pydicom's `apply_voi` wraps round where they have 8 bits."""
    count, first, bits = table.LUTDescriptor
    count = count % 2**16 or 2**16
    order = ">" if file.original_encoding[1] is False else "<"
    data = table.LUTData if isinstance(table.LUTData, bytes) else np.array(table.LUTData, f"{order}u2").tobytes()
    entries = np.frombuffer(data, "u1" if bits <= 8 and len(data) < 2 * count else f"{order}u2")[:count]
    places = np.rint(values).astype(np.int64) - first
    return entries.astype(np.uint16).take(places, mode="clip"), (0, _white_of(entries, bits))


def _white_of(entries: Array, bits: int) -> int:
    """The top of the bits that a table declares, unless its entries show that it has others."""
    held = int(entries.max()).bit_length()
    return (1 << (bits if bits - 1 <= held <= bits else max(held, 8))) - 1


def _first(file: Dataset, keyword: str) -> float | None:
    value = file.get(keyword)
    if isinstance(value, MultiValue):
        value = value[0]
    return None if value in (None, "") else float(value)
