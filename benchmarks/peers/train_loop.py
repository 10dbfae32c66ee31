"""train_loop.py FOLDER FOLDS EPOCHS OUT: a plain torch loop over the same ResCNN, with images in memory."""

import sys

import numpy as np
import torch
from extract_loading import files_in, picture
from sklearn.model_selection import StratifiedKFold

from featurestore.extractors.networks.rescnn import ResCnn

folder, folds, epochs, out = sys.argv[1:]
files = files_in(folder)
classes, labels = np.unique([path.parent.name for path in files], return_inverse=True)
grey = np.float32([picture(path).convert("L").resize((32, 32)) for path in files])
images, targets = torch.from_numpy((grey[:, None] / 255 - 0.5) / 0.25), torch.from_numpy(labels)

features = []
for rows, _ in StratifiedKFold(int(folds), shuffle=True, random_state=0).split(labels, labels):
    network = ResCnn(32, len(classes))
    optimiser = torch.optim.SGD(network.parameters(), 0.01, momentum=0.8, weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.StepLR(optimiser, 5, 0.15)
    for _ in range(int(epochs)):
        for batch in torch.from_numpy(np.random.permutation(rows)).split(16)[: len(rows) // 16]:
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(images[batch]), targets[batch]).backward()
            optimiser.step()
        schedule.step()
    with torch.inference_mode():
        features.append(torch.cat([network.eval().forward_features(batch) for batch in images.split(64)]))
np.save(out, torch.stack(features).numpy())
