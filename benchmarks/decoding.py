"""What decoding one radiograph costs in each kind of file, in CPU time.

`python benchmarks/decoding.py DATA` times whichever fstore is installed, and so compares two versions.
"""

import sys
import time
import timeit
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image
from pydicom import Dataset, uid

from featurestore.images.decoding import decode


def cases(bench):
    def kinds():
        for line in timings(bench.data):
            bench.fact(line)

    yield kinds


def timings(data):
    with Image.open(min((data / "raikote-640" / "train" / "Normal").iterdir())) as radiograph:
        for side in 224, 1024:
            for kind, file in files(np.asarray(radiograph.convert("L").resize((side, side)))).items():
                runs = timeit.repeat(partial(decode, file), timer=time.process_time, number=3, repeat=15)
                yield f"decode {kind}, {side} x {side}: {min(runs) / 3 * 1000:.2f} ms"


def files(grey):
    deep = grey * np.uint16(12) + np.random.default_rng(0).integers(0, 12, grey.shape, np.uint16)
    colour, rescale = np.dstack([grey] * 3), {"RescaleSlope": 1, "RescaleIntercept": -1024}
    writers = {
        "JPEG": lambda file: Image.fromarray(colour).save(file, "JPEG"),
        "8-bit PNG": lambda file: Image.fromarray(grey).save(file, "PNG"),
        "opaque RGBA PNG": lambda file: Image.fromarray(colour).convert("RGBA").save(file, "PNG"),
        "16-bit PNG": lambda file: Image.fromarray(deep).save(file, "PNG"),
        "8-bit TIFF": lambda file: tifffile.imwrite(file, colour),
        "8-bit LZW TIFF": lambda file: tifffile.imwrite(file, colour, compression="lzw"),
        "16-bit TIFF": lambda file: tifffile.imwrite(file, deep),
        "float TIFF": lambda file: tifffile.imwrite(file, np.float32(deep / 4095)),
        "DICOM": lambda file: write_dicom(file, deep),
        "windowed DICOM": lambda file: write_dicom(file, deep, WindowCenter=500, WindowWidth=2000, **rescale),
    }
    buffers = {kind: BytesIO() for kind in writers}
    for kind, write in writers.items():
        write(buffers[kind])
    return {kind: buffer.getvalue() for kind, buffer in buffers.items()}


def write_dicom(file, pixels, **tags):
    dicom = Dataset()
    dicom.update({"SOPClassUID": uid.SecondaryCaptureImageStorage, **tags})
    dicom.set_pixel_data(pixels, "MONOCHROME2", 12)
    dicom.save_as(file, enforce_file_format=True)


if __name__ == "__main__":
    print(*timings(Path(sys.argv[1])), sep="\n")
