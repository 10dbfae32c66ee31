"""extract_tuned.py FOLDER NETWORK OUT: eager, channels last, batches of 4, one single thread per core."""

import sys

import numpy as np
import timm
import torch
from extract_loading import files_in, normalised, streamed

folder, name, out = sys.argv[1:]
sizing = {"img_size": 224} if name.startswith("vit") else {}
network = timm.create_model(name, pretrained=True, num_classes=0, **sizing)
network = network.eval().to(memory_format=torch.channels_last)


def features(paths):
    torch.set_num_threads(1)
    with torch.inference_mode():
        return network(torch.from_numpy(np.stack(list(map(normalised, paths)))).permute(0, 3, 1, 2)).numpy()


files = files_in(folder)
np.save(out, streamed(features, [files[start : start + 4] for start in range(0, len(files), 4)]))
