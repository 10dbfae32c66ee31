"""Scores on labels that mean nothing, which only a leak can raise; and whether probabilities mean what they say."""

import shutil

import numpy as np
from PIL import Image, ImageOps

import featurestore as fs
from benchmarks import stores


def cases(bench):
    def shuffled_labels():
        paths, scores, warnings = sorted(bench.folder("raikote-640").glob("train/*/*")), [], 0
        store = fs.Store(bench.fresh("shuffled-store"))
        for seed in range(10):
            folder, labels = bench.fresh("shuffled"), [path.parent.name for path in paths]
            for number, label in enumerate(np.random.default_rng(seed).permutation(labels)):
                (folder / label).mkdir(parents=True, exist_ok=True)
                shutil.copyfile(paths[number], folder / label / f"{number}{paths[number].suffix}")
            fs.extract(store, "hog@64", images=folder)
            scores.append(fs.evaluate(store, "hog@64", select="relieff>nca(top=100)").results[0].balanced_accuracy)
            warnings += sum(each.warning for each in fs.audit(store).shortcuts)
        bench.fact(f"Shuffled labels, selected HOG: {np.mean(scores):.1%} balanced accuracy; {warnings} audit warnings")

    def altered_copies():
        paths, folder = sorted(bench.folder("kermany-224").glob("*/*/*")), bench.fresh("copies")
        for number, place in enumerate(np.random.default_rng(0).choice(len(paths), 300, replace=False)):
            (own := folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
            image = Image.open(shutil.copyfile(paths[place], own / f"{number}.jpeg"))
            image.resize((160, 160)).save(own / f"{number}-resized.png")
            image.save(own / f"{number}-resaved.jpg", quality=70)
            ImageOps.mirror(image).save(own / f"{number}-mirrored.png")
        store = fs.Store(bench.fresh("copies-store"))
        fs.extract(store, "efficientnet_b0", images=folder)
        for groups in True, False:
            (result,) = fs.evaluate(store, "efficientnet_b0", "knn(k=1)", groups=groups).results
            bench.fact(f"300 images with three altered copies each, groups={groups}: {result.accuracy:.1%}")

    def confidence():
        every = "lda,svm,knn,nb,dt,kelm,elm,logreg,vote(lda,svm,knn)"
        raikote = fs.Store(bench.scratch / "small-raikote-640")
        fs.extract(raikote, stores.SMALL, images=bench.folder("raikote-640"))
        for name, store in (stores.three_kinds(bench) | {"raikote-640": raikote}).items():
            for cv in 5, "holdout:0.7":
                rows = fs.evaluate(store, stores.SMALL, every, cv=cv).predictions().to_pandas()
                gaps = (
                    (rows.filter(like="score_").max(axis=1) - (rows.label == rows.predicted)).groupby(rows.clf).mean()
                )
                bench.fact(f"{name}, --cv {cv}: confidence less accuracy from {gaps.min():+.1%} to {gaps.max():+.1%}")

    def selectors():
        store, every = stores.three_kinds(bench)["kather-150"], "lda,svm,knn,nb,dt,kelm,elm,logreg"
        results = fs.evaluate(store, stores.SMALL, every, select="none,anova,pca,relieff,nca").results
        for select in dict.fromkeys(each.select for each in results):
            scores = sorted(f"{each.clf} {each.accuracy:.1%}" for each in results if each.select == select)
            bench.fact(f"kather-150, {select or 'all columns'}: {', '.join(scores)}")

    return [shuffled_labels, altered_copies, confidence, selectors]
