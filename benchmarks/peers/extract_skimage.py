"""extract_skimage.py FOLDER OUT: LBP and HOG at 256 with scikit-image, in one process per core."""

import sys
from multiprocessing import Pool

import numpy as np
from extract_loading import CORES, files_in, picture
from PIL import Image
from skimage.feature import hog, local_binary_pattern


def grey(path):
    return np.asarray(picture(path).convert("L").resize((256, 256), Image.Resampling.BICUBIC))


def describe(image):
    patterns = local_binary_pattern(image, 16, 1, "nri_uniform")[1:-1, 1:-1]
    counts = np.bincount(patterns.astype(int).ravel(), minlength=243)
    return np.concatenate([counts / np.linalg.norm(counts), hog(image, 9, (16, 16), (2, 2))], dtype="f4")


def features(path):
    return describe(grey(path))


if __name__ == "__main__":
    with Pool(CORES) as pool:
        np.save(sys.argv[2], pool.map(features, files_in(sys.argv[1]), 32))
