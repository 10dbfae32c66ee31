from io import BytesIO

import numpy as np
import pytest
from pydicom import Dataset, FileMetaDataset, encaps, uid


@pytest.fixture(scope="session")
def as_dicom():
    """The bytes of a DICOM file that holds the pixels, or their compressed `stream`."""

    def write(pixels, photometric="MONOCHROME2", syntax=None, stream=None, **tags):
        file = Dataset()
        file.file_meta = FileMetaDataset()
        file.SOPClassUID = uid.SecondaryCaptureImageStorage
        file.set_pixel_data(np.ascontiguousarray(pixels), photometric, 8 * pixels.itemsize)
        if stream:
            file.PixelData = encaps.encapsulate([bytes(stream)])
            file["PixelData"].VR = "OB"
        elif syntax == uid.RLELossless:
            file.compress(syntax, encoding_plugin="pydicom")
        file.file_meta.TransferSyntaxUID = syntax or uid.ExplicitVRLittleEndian
        file.update(tags)
        file.save_as(buffer := BytesIO(), enforce_file_format=True)
        return buffer.getvalue()

    return write
