"""The floor for LDA: python one_product.py FILE.npy reads a matrix once, in bands, and takes XᵀX."""

import sys
from pathlib import Path

import numpy as np

rows, width = (header := np.load(sys.argv[1], mmap_mode="r")).shape
total, band = np.zeros((width, width)), np.empty((32_768, width), np.float32)
with Path(sys.argv[1]).open("rb") as file:
    file.seek(header.offset)
    while count := file.readinto(band) // band[0].nbytes:
        total += band[:count].T @ band[:count]
print(rows, total.trace())
