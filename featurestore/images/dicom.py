"""DICOM files as a viewer shows them."""

from io import BytesIO

import numpy as np
import pydicom
from PIL import Image
from pydicom.multival import MultiValue
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi, pixel_array

from featurestore.arrays import Array, Bytes
from featurestore.errors import UnreadableImageError

from .depth import stretch, to_8_bits
from .limits import check_extent


def read_dicom(data: bytes) -> tuple[Image.Image, str]:
    file = pydicom.dcmread(BytesIO(data), force=True)
    check_extent(file.Columns, file.Rows, int(file.get("NumberOfFrames") or 1))
    return Image.fromarray(to_8_bits(pixel_array(file))), file.PhotometricInterpretation
