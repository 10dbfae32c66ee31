"""extract_usual.py FOLDER NETWORK OUT: timm in eager mode, with a DataLoader and batches of 32."""

import sys

import numpy as np
import timm
import torch
from extract_loading import CORES, MEAN, STD, files_in, picture
from torchvision import transforms

bicubic = transforms.InterpolationMode.BICUBIC
transform = transforms.Compose(
    [transforms.Resize((224, 224), bicubic), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
)


def collate(paths):
    return torch.stack([transform(picture(path).convert("RGB")) for path in paths])


if __name__ == "__main__":
    folder, name, out = sys.argv[1:]
    sizing = {"img_size": 224} if name.startswith("vit") else {}
    network = timm.create_model(name, pretrained=True, num_classes=0, **sizing).eval()
    loader = torch.utils.data.DataLoader(files_in(folder), 32, num_workers=CORES, collate_fn=collate)
    with torch.inference_mode():
        np.save(out, torch.cat([network(batch) for batch in loader]).numpy())
