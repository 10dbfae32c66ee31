"""`extract` and `train` beside the usual script, the best eager script, OpenVINO and scikit-image."""

import json
import runpy
import shutil
import sys
import timeit
from functools import partial
from importlib.util import find_spec

from benchmarks import extraction_inputs as inputs
from benchmarks.harness import PEERS, fstore, measure, peer

DINOV2 = "vit_small_patch14_dinov2"


class Runs:
    """Every timed run starts from an empty store and hashes its files anew; weights are downloaded."""

    def __init__(self, bench):
        self.bench, self.cache = bench, bench.scratch / "extraction-cache"
        self.store, self.out = bench.scratch / "extraction-store", bench.scratch / "features.npy"
        self.env = {"FSTORE_CACHE": str(self.cache), "HF_HUB_OFFLINE": "1"}

    def extract(self, folder, groups):
        return fstore("extract", folder, "--backbone", groups, "--device", "cpu", "--store", self.store)

    def scripts(self, folder, network):
        return {name: peer(f"extract_{name}.py", folder, network, self.out) for name in ("usual", "tuned")}

    def reset(self):
        shutil.rmtree(self.store, ignore_errors=True)
        shutil.rmtree(self.cache / "hashes", ignore_errors=True)

    def warm(self, groups):
        """A network gets its graph at its second use."""
        for _ in range(2):
            self.reset()
            measure(self.extract(inputs.sample(self.bench, 1000), groups), {"FSTORE_CACHE": str(self.cache)})

    def compare(self, work, ours, peers, repeats=1):
        return self.bench.compare(work, ours, peers, self.reset, repeats, self.env)

    def network(self, name, folder, precisions=("float32",)):
        groups = {precision: f"{name}(precision={precision})@224" for precision in precisions}
        self.warm(",".join(groups.values()))
        peers, images = self.scripts(folder, name), sum(path.is_file() for path in folder.rglob("*"))
        if find_spec("openvino"):
            graph = max(self.cache.glob(f"graphs/{name}.*-224-*/graph.onnx"), key=lambda path: path.stat().st_mtime)
            peers["OpenVINO"] = peer("extract_openvino.py", folder, graph, "f32", self.out)
            if "int8" in precisions:
                peers["OpenVINO bfloat16"] = peer("extract_openvino.py", folder, graph, "bf16", self.out)
        ours = {f"extract {precision}": self.extract(folder, group) for precision, group in groups.items()}
        timings = self.compare(f"{name}, {images:,} images", ours, peers)
        speed = images / timings["extract float32"].seconds
        used, peak = speed * operations(name), matrix_multiply_rate()
        self.bench.fact(
            f"{name}: {speed:.0f} images/s, start-up included, or {used / 1e9:.0f} GFLOP/s: "
            f"{used / peak:.0%} of the {peak / 1e9:.0f} measured for a float32 matrix product"
        )
        return timings


def operations(name):
    """Floating-point operations for one image, in convolutions and matrix products."""
    import timm
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    network = timm.create_model(name, **({"img_size": 224} if name == DINOV2 else {})).eval()
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        network(torch.zeros(1, 3, 224, 224))
    return counter.get_total_flops()


def matrix_multiply_rate(size=2048):
    """On all cores, by the faster of torch's BLAS and oneDNN."""
    import torch

    plain = torch.rand(size, size)
    products = (partial(torch.nn.functional.linear, matrix, matrix) for matrix in (plain, plain.to_mkldnn()))
    return 2 * size**3 / min(min(timeit.repeat(product, number=1, repeat=10)) for product in products)


def descriptors_alone(folder):
    """Seconds per image on one core: ours, and scikit-image's."""
    from featurestore.extractors.descriptors.hog import Hog
    from featurestore.extractors.descriptors.lbp import Lbp

    sys.path.append(str(PEERS))
    script = runpy.run_path(str(PEERS / "extract_skimage.py"))
    images = [script["grey"](path) for path in script["files_in"](folder)]

    def seconds(describe):
        return min(timeit.repeat(lambda: list(map(describe, images)), number=1, repeat=3)) / len(images)

    return seconds(Lbp().describer(256)) + seconds(Hog().describer(256)), seconds(script["describe"])


def cases(bench):
    runs, kermany = Runs(bench), partial(bench.folder, "kermany-224")

    def efficientnet():
        usual = runs.network("efficientnet_b0", kermany())["usual"]
        command = runs.extract(kermany(), "efficientnet_b0")
        measure(command, runs.env)
        again = min((measure(command, runs.env) for _ in range(3)), key=lambda timing: timing.seconds)
        bench.record("efficientnet_b0, all stored", {"extract": again}, {"usual": usual})

    def resnet50():
        runs.network("resnet50", inputs.sample(bench, 5), ("float32", "int8"))

    def dinov2():
        runs.network(DINOV2, inputs.sample(bench, 10), ("float32", "int8"))

    def precision():
        for folder in bench.folder("raikote-640") / "train", inputs.sample(bench, 5):
            groups = [f"{name}(precision={each})@224" for name in ("resnet50", DINOV2) for each in ("float32", "int8")]
            runs.reset()
            measure(runs.extract(folder, ",".join(groups)), {"FSTORE_CACHE": str(runs.cache)})
            for group in groups:
                options = (
                    "--features",
                    group,
                    "--clf",
                    "lda",
                    "--repeats",
                    10,
                    "--json",
                    "--store",
                    runs.store,
                )
                (result,) = json.loads(measure(fstore("evaluate", *options), runs.env).output)["results"]
                bench.fact(f"{group}, LDA on {folder.parent.name}/{folder.name}: {result['accuracy']:.2%}")

    def descriptors():
        runs.warm("lbp@256,hog@256")
        ours = {"extract": runs.extract(kermany(), "lbp@256,hog@256")}
        runs.compare("lbp@256 and hog@256", ours, {"scikit-image": peer("extract_skimage.py", kermany(), runs.out)})
        fast, plain = descriptors_alone(inputs.sample(bench, 117))
        bench.fact(f"LBP and HOG alone: {fast * 1e3:.2f} ms against {plain * 1e3:.1f} ms, {plain / fast:.0f}x")

    def formats():
        runs.warm("efficientnet_b0")
        for work, write in {
            "2,000-pixel JPEGs": inputs.large_jpegs,
            "16-bit PNGs": inputs.deep_pngs,
            "DICOM files": inputs.dicoms,
            "colour photos": inputs.colour_photos,
        }.items():
            folder = inputs.made(bench, write)
            ours = {"extract": runs.extract(folder, "efficientnet_b0")}
            runs.compare(f"efficientnet_b0, {inputs.COUNT} {work}", ours, runs.scripts(folder, "efficientnet_b0"))

    def radiographs():
        runs.warm("efficientnet_b0")
        jpegs, pngs = inputs.repeated(inputs.made(bench, inputs.rgb_jpegs), 5), inputs.made(bench, inputs.rgb_pngs)
        for kind, folder in {"JPEGs": jpegs, "PNGs": pngs}.items():
            work = f"efficientnet_b0, {len(list(folder.glob('*/*'))):,} grey RGB {kind} of 2,000 pixels"
            ours = {"extract": runs.extract(folder, "efficientnet_b0")}
            runs.compare(work, ours, {"tuned": runs.scripts(folder, "efficientnet_b0")["tuned"]})

    def first_runs():
        def forget():
            runs.reset()
            bench.fresh(runs.cache.name)

        for count, step in (50, 117), (584, 10):
            runs.warm("efficientnet_b0")
            folder, work = inputs.sample(bench, step), f"efficientnet_b0, {count} images"
            ours, scripts = runs.extract(folder, "efficientnet_b0"), runs.scripts(folder, "efficientnet_b0")
            warm = runs.compare(work, {"extract": ours}, {}, repeats=2)["extract"]
            cold = bench.compare(f"{work}, cold caches", {"extract": ours}, scripts, forget, 2, runs.env)
            bench.fact(f"{work}: {cold['usual'].seconds / warm.seconds:.1f}x the usual script with warm caches")

    def training():
        folder, folds, epochs = inputs.sample(bench, 5), 4, 10
        options = "--cv", folds, "--epochs", epochs, "--validation", 0, "--no-final", "--device", "cpu"

        def added():
            runs.reset()
            measure(fstore("add", folder, "--store", runs.store), runs.env)

        ours = {"train": fstore("train", "rescnn@32", *options, "--store", runs.store)}
        peers = {"torch loop": peer("train_loop.py", folder, folds, epochs, runs.out)}
        bench.compare(f"rescnn@32, {folds} folds of 1,168 images", ours, peers, added, env=runs.env)

    return [efficientnet, resnet50, dinov2, precision, descriptors, formats, radiographs, first_runs, training]
