"""What the extraction scripts share: listing, loading and one stream per core."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def files_in(folder):
    return sorted(path for path in Path(folder).rglob("*") if path.is_file())


def picture(path):
    if path.suffix == ".dcm":
        import pydicom

        pixels = pydicom.dcmread(path).pixel_array
    elif (image := Image.open(path)).mode == "I;16":
        pixels = np.asarray(image)
    else:
        return image
    return Image.fromarray((pixels * np.float32(255 / pixels.max())).astype(np.uint8))


def normalised(path):
    """(224, 224, 3). A grey image is resized before it is made RGB, which is three times as fast."""
    image = picture(path)
    image = image if image.mode in ("L", "RGB") else image.convert("RGB")
    pixels = np.atleast_3d(image.resize((224, 224), Image.Resampling.BICUBIC))
    return (pixels / np.float32(255) - MEAN) / STD


def streamed(function, items):
    with ThreadPoolExecutor(CORES) as pool:
        return np.concatenate(list(pool.map(function, items)))
