"""Models from the hub beside their own libraries, and what inner layers cost and give."""

import numpy as np
from PIL import Image

import featurestore as fs
from benchmarks import extraction_inputs as inputs
from benchmarks import stores
from benchmarks.extraction import DINOV2, Runs
from benchmarks.harness import peer

REPOSITORIES = {"facebook/dinov2-small": 10, "microsoft/resnet-50": 5, "google/vit-base-patch16-224": 20}
"""With the step of their sample of kermany-224."""
TIMM = "resnet18.a1_in1k"
NETWORKS = {"efficientnet_b0": 5, "resnet50.tv_in1k": 5, f"{DINOV2}@224": 4}
"""With their numbers of stages."""
FIRST_RECOMMENDED = "+".join([*NETWORKS, "lbp@256"])


def library_vectors(repository, images):
    """What the classifier sees, by the library alone. Its processor scales; the images are whole squares already."""
    import timm
    import torch
    import transformers

    with torch.inference_mode():
        if repository.startswith("hf-hub:"):
            network = timm.create_model(repository, pretrained=True, num_classes=0).eval()
            config = timm.data.resolve_model_data_config(network) | {"crop_pct": 1}
            return network(torch.stack(list(map(timm.data.create_transform(**config), images)))).numpy()
        processor = transformers.AutoImageProcessor.from_pretrained(repository)
        batch = processor(images, do_resize=False, do_center_crop=False, return_tensors="pt")
        states = transformers.AutoModel.from_pretrained(repository)(**batch).last_hidden_state
        return (states.mean((2, 3)) if states.ndim == 4 else states[:, 0]).numpy()


def cases(bench):
    runs = Runs(bench)

    def hub():
        for repository, step in (REPOSITORIES | {f"hf-hub:timm/{TIMM}": 2}).items():
            runs.warm(repository)
            folder = inputs.sample(bench, step)
            usual = peer("extract_transformers.py", folder, repository, runs.out)
            peers = {"usual": usual if repository in REPOSITORIES else runs.scripts(folder, TIMM)["usual"]}
            work = f"{repository}, {len(list(folder.glob('*/*'))):,} images"
            command = runs.extract(folder, repository)
            runs.compare(work, {"extract": command}, peers)
            fs.extract(runs.store, repository, images=inputs.sample(bench, 500))
            ours = fs.export(runs.store, repository)
            exact = library_vectors(
                repository, [Image.open(f"{ours.rows.root}/{path}").convert("RGB") for path in ours.rows["path"]]
            )
            error = (np.linalg.norm(ours.X - exact, axis=1) / np.linalg.norm(exact, axis=1)).max()
            bench.fact(f"{repository}: the relative error is {error:.1e} at most")

    def cost_of_layers():
        for (network, stages), step in zip(NETWORKS.items(), (2, 6, 12), strict=True):
            folder, groups = (
                inputs.sample(bench, step),
                [f"{network}:{each}" for each in ("stages", f"stage{stages - 1}")],
            )
            for group in network, *groups:
                runs.warm(group)
            ours = {group.rpartition(":")[2]: runs.extract(folder, group) for group in groups}
            runs.compare(
                f"{network}, {len(list(folder.glob('*/*'))):,} images", ours, {"pool": runs.extract(folder, network)}, 2
            )

    def errors_of_layers():
        for name, store in stores.four_kinds(bench, [f"{each}:stages" for each in NETWORKS]).items():
            for network, stages in NETWORKS.items():
                layers = ["pool", "stages", *(f"stage{number}" for number in range(2, stages))]
                run = fs.evaluate(store, [f"{network}:{layer}" for layer in layers], "kelm")
                errors = {
                    each.features.rpartition(":")[2]: f"{1 - each.accuracy:.1%} in {each.seconds:.1f} s"
                    for each in run.results
                }
                bench.fact(f"{name}, {network}: " + ", ".join(f"{layer} {errors[layer]}" for layer in layers))

    def recommended():
        for name, store in stores.four_kinds(bench, FIRST_RECOMMENDED).items():
            first = fs.evaluate(store, FIRST_RECOMMENDED, "lda,kelm", combine=True)
            (step,) = fs.run(store, "recommended").steps
            plain = next(each for each in first.results if each.name == "resnet50.tv_in1k kelm")
            bench.fact(
                f"{name}: errors of ResNet50 with KELM {1 - plain.accuracy:.2%}, of the last layers "
                f"{1 - first.winner.corrected:.2%} in {first.findings.seconds:.0f} s, of `recommended` "
                f"{1 - step.honest[0]:.2%} in {step.run.findings.seconds:.0f} s with {step.result.name}"
            )

    return [hub, cost_of_layers, errors_of_layers, recommended]
