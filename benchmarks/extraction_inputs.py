"""Folders of images for the extraction benchmark, made once in the scratch folder."""

import shutil

import numpy as np
import pydicom
from PIL import Image
from skimage import data

COUNT = 200


def sample(bench, step):
    """Every step-th image of kermany-224, in class folders."""
    files = sorted((bench.folder("kermany-224")).glob("*/*/*"))[::step]
    folder = bench.scratch / f"kermany-1-in-{step}"
    for number, file in enumerate(files):
        (folder / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, folder / file.parent.name / f"{number}{file.suffix}")
    return folder


def made(bench, write):
    """COUNT files from one of the writers below."""
    folder = bench.scratch / write.__name__
    sources = sorted((bench.folder("raikote-640") / "train").glob("*/*"))[:COUNT]
    if len(list(folder.glob("*/*"))) < COUNT:
        for number, source in enumerate(sources):
            (folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            write(source, folder / "ab"[number % 2] / str(number), np.random.default_rng(number))
    return folder


def repeated(folder, times):
    """Each file so many times. Bytes after a picture's end give each copy a hash of its own."""
    copies = folder.with_name(f"{folder.name}-{times}-times")
    for file in folder.glob("*/*"):
        (copies / file.parent.name).mkdir(parents=True, exist_ok=True)
        for number in range(times):
            if not (copy := copies / file.parent.name / f"{number}-{file.name}").exists():
                copy.write_bytes(file.read_bytes() + bytes(number))
    return copies


def _enlarged(source, size, top, random):
    """An X-ray with a little noise, as enlarging alone would make it too easy to compress."""
    pixels = np.asarray(Image.open(source).convert("L").resize((size, size))) * np.float32(top / 262)
    return pixels + random.random(pixels.shape, np.float32) * (top / 40)


def large_jpegs(source, stem, random):
    Image.fromarray(_enlarged(source, 2000, 255, random).astype(np.uint8)).save(f"{stem}.jpg", quality=90)


def rgb_jpegs(source, stem, random):
    _grey_as_rgb(source, random).save(f"{stem}.jpg", quality=90)


def rgb_pngs(source, stem, random):
    _grey_as_rgb(source, random).save(f"{stem}.png", compress_level=3)


def _grey_as_rgb(source, random):
    return Image.fromarray(_enlarged(source, 2000, 255, random).astype(np.uint8)).convert("RGB")


def deep_pngs(source, stem, random):
    Image.fromarray(_enlarged(source, 1024, 65535, random).astype(np.uint16)).save(f"{stem}.png", compress_level=1)


def dicoms(source, stem, random):
    dicom = pydicom.Dataset()
    dicom.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    dicom.set_pixel_data(_enlarged(source, 1024, 4095, random).astype(np.uint16), "MONOCHROME2", 12)
    dicom.save_as(f"{stem}.dcm", enforce_file_format=True)


def colour_photos(source, stem, random):
    photo = random.choice([data.astronaut, data.chelsea, data.coffee])()
    top, left = random.integers(100, size=2)
    Image.fromarray(photo[top:, left:]).resize((640, 480)).save(f"{stem}.jpg", quality=90)
