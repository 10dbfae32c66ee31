import csv
import shutil

import pytest

import featurestore as fs


@pytest.fixture
def new(make_images, tmp_path):
    return make_images(tmp_path / "new", "abc", count=4, seed=8)


@pytest.fixture(scope="session")
def clinic(stock, tmp_path_factory):
    """The stock's pictures with a network's features and a table of an age, a sex and two findings, and an outside."""
    folder = tmp_path_factory.mktemp("clinic")
    shutil.copytree(stock / "pictures" / "train", folder / "inside")
    shutil.copytree(stock / "pictures" / "test", folder / "outside")
    store = fs.Store(folder / "store")
    for name in "inside", "outside":
        with (folder / f"{name}.csv").open("w", newline="") as file:
            table = csv.writer(file)
            table.writerow(["file", "class", "patient", "site", "age", "sex", "spots", "lines"])
            for path in sorted(folder.glob(f"{name}/*/*")):
                (patient, site, _), kind = path.name.split("-"), "abc".index(path.parent.name)
                age, sex = 30 + 10 * kind + 3 * int(patient[2]), "FM"[int(patient[2]) % 2]
                table.writerow([path.name, path.parent.name, patient, site, age, sex, int(kind > 0), int(kind != 1)])
        columns = {"label_column": "class", "group_column": "patient", "keep_column": "site,age,sex,spots,lines"}
        fs.extract(store, "lbp@32,pixels@8", images=folder / name, labels=folder / f"{name}.csv", **columns)
        for network, own in ("test_resnet@32:stages", "net"), ("test_convnext@32", "next"):
            fs.extract(store, network, dataset=name, weights="random", name=own)
    return folder


@pytest.fixture
def evaluate(clinic):
    def evaluate(features, clf=None, **options):
        return fs.evaluate(clinic / "store", features, clf, **{"dataset": "inside", "cv": 3, "copies": False} | options)

    return evaluate
