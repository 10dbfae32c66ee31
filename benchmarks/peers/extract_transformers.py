"""extract_transformers.py FOLDER REPOSITORY OUT: the model's own processor and weights, in batches of 32."""

import sys

import numpy as np
import torch
from extract_loading import CORES, files_in, picture
from transformers import AutoImageProcessor, AutoModel

folder, repository, out = sys.argv[1:]
processor = AutoImageProcessor.from_pretrained(repository)


def collate(paths):
    return processor([picture(path).convert("RGB") for path in paths], return_tensors="pt")["pixel_values"]


if __name__ == "__main__":
    model = AutoModel.from_pretrained(repository).eval()
    loader = torch.utils.data.DataLoader(files_in(folder), 32, num_workers=CORES, collate_fn=collate)
    with torch.inference_mode():
        states = (model(batch).last_hidden_state for batch in loader)
        np.save(out, torch.cat([each.mean((2, 3)) if each.ndim == 4 else each[:, 0] for each in states]).numpy())
