"""What an expert would write for the smaller commands: python chores.py JOB ARGUMENT ..."""

import sys
from pathlib import Path

import numpy as np


def export(features, out):
    import pandas as pd

    data = np.load(features)
    frame = pd.DataFrame(data["X"]).rename(columns=str)
    frame.assign(path=data["path"], label=data["label"]).to_parquet(out)


def embedded(paths):
    import timm
    import torch
    from PIL import Image

    network = timm.create_model("efficientnet_b0", pretrained=True, num_classes=0).eval()
    network.to(memory_format=torch.channels_last)
    mean, deviation = (np.float32(network.pretrained_cfg[key]) for key in ("mean", "std"))
    pixels = np.array([Image.open(path).convert("RGB").resize((224, 224)) for path in paths], np.float32)
    with torch.inference_mode():
        batches = torch.from_numpy((pixels / 255 - mean) / deviation).permute(0, 3, 1, 2).split(4)
        return torch.cat([network(batch) for batch in batches]).numpy()


def predict(features, folder):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    data = np.load(features)
    n, p = data["X"].shape
    model = make_pipeline(StandardScaler(), LinearDiscriminantAnalysis("lsqr", p / (p + 4 * n)))
    print(model.fit(data["X"], data["label"]).predict_proba(embedded(Path(folder).glob("*/*"))))


def similar(features, image):
    data = np.load(features)
    X = data["X"]
    print(data["path"][np.linalg.norm((X - embedded([image])) / (X.std(axis=0) + 1e-9), axis=1).argsort()[:10]])


def audit(folder):
    """From the images, since without a store there is nothing else."""
    from concurrent.futures import ThreadPoolExecutor

    from PIL import Image
    from scipy.fft import dctn
    from sklearn.ensemble import RandomForestClassifier

    def glance(path):
        image = Image.open(path)
        return np.asarray(image.convert("L").resize((64, 64), Image.Resampling.BOX)), (*image.size, path.stat().st_size)

    paths = [path for path in Path(folder).rglob("*") if path.is_file()]
    squares, facts = map(np.array, zip(*ThreadPoolExecutor().map(glance, paths), strict=True))
    plain, mirrored = (
        np.sign(dctn(np.float32(each), axes=(1, 2))[:, 1:17, 1:17]).reshape(len(paths), -1)
        for each in (squares, squares[:, :, ::-1])
    )
    print(np.argwhere(np.triu(np.maximum(plain @ plain.T, plain @ mirrored.T) >= 192, 1)))
    border = squares[:, ::2, ::2][:, np.pad(np.zeros((24, 24), bool), 4, constant_values=True)]
    for X in facts, border:
        print(RandomForestClassifier(oob_score=True, n_jobs=-1).fit(X, [path.parent.name for path in paths]).oob_score_)


def report(predictions, features, folder, out):
    """The same figures and the audit, with no page around them."""
    import matplotlib.pyplot as plt
    import pandas as pd
    from sklearn.decomposition import PCA
    from sklearn.metrics import ConfusionMatrixDisplay, RocCurveDisplay, classification_report
    from sklearn.preprocessing import scale

    rows, data = pd.read_parquet(predictions), np.load(features)
    print(classification_report(rows.label, rows.predicted))
    ConfusionMatrixDisplay.from_predictions(rows.label, rows.predicted).figure_.savefig(out)
    axes = plt.figure().subplots()
    for label in rows.label.unique():
        RocCurveDisplay.from_predictions(rows.label == label, rows[f"score_{label}"], ax=axes)
    plt.savefig(out)
    plt.figure().subplots().boxplot((rows.label == rows.predicted).groupby(rows.fold).mean())
    plt.savefig(out)
    points = PCA(2).fit_transform(scale(data["X"]))
    plt.figure().subplots().scatter(*points.T, c=np.unique(data["label"], return_inverse=True)[1], rasterized=True)
    plt.savefig(out)
    audit(folder)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
