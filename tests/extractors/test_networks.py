import platform
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import timm
import torch
import torchvision
from huggingface_hub import try_to_load_from_cache
from PIL import Image
from safetensors.torch import save_file

from featurestore.errors import UsageError
from featurestore.expressions import parse_terms
from featurestore.extractors import backbones
from featurestore.extractors.networks import modules, tuning
from featurestore.extractors.networks.catalogue import Catalogue
from featurestore.extractors.networks.weights import landing_place
from featurestore.extractors.portable import packed_networks
from featurestore.images.decoding import picture_of

pytestmark = pytest.mark.usefixtures("empty_cache")
blocked = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs the blocked layout")

LARGE_JOB = 10**6
IMAGENET = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}


def publish(name, create):
    """A seeded network whose every tensor matters, saved where the download of `name` would land."""
    torch.manual_seed(1)
    network = create().eval()
    for key, tensor in network.state_dict().items():
        if tensor.ndim == 1:
            tensor.uniform_(*((-0.2, 0.2) if key.endswith(("bias", "mean")) else (0.7, 1.3)))
    place = landing_place(Catalogue.load().card(name))
    (save_file if place.suffix == ".safetensors" else torch.save)(network.state_dict(), place)
    return network


def inputs(images, size, config):
    steps = torchvision.transforms
    resized = (image.convert("RGB").resize((size, size), Image.Resampling.BICUBIC) for image in images)
    return steps.Normalize(config["mean"], config["std"])(torch.stack(list(map(steps.ToTensor(), resized))))


def eager(network, head, batch):
    """The input of the last linear layer and, if there is one, its output."""
    seen = []
    head.register_forward_pre_hook(lambda _, arguments: seen.append(arguments[0]))
    with torch.no_grad():
        logits = network(batch)
    return {"pool": seen[0]} | ({} if isinstance(head, torch.nn.Identity) else {"logits": logits})


def assert_close(ours, expected, tolerance=1e-4):
    assert ours.keys() == expected.keys()
    for layer, exact in expected.items():
        errors = np.linalg.norm(ours[layer] - np.asarray(exact), axis=1) / np.linalg.norm(exact, axis=1)
        assert errors.max() < tolerance


@pytest.mark.parametrize(("job", "engine"), [(1, "torch"), (LARGE_JOB, "onnxruntime")])
@pytest.mark.parametrize("name", ["test_resnet", "test_efficientnet", "test_vit", "mobilenetv3_small_050"])
def test_every_engine_agrees_with_eager_timm(run, photos, name, job, engine):
    network = publish(name, lambda: timm.create_model(name))
    config = network.pretrained_cfg
    ours, used = run(name, photos, job)
    assert used.startswith(engine)
    batch = inputs(photos, config["input_size"][-1], config)
    assert_close(ours, eager(network, network.get_classifier(), batch))


def test_a_transformer_takes_other_sizes_by_resampling_its_positions(run, photos):
    state = publish("test_vit", lambda: timm.create_model("test_vit")).state_dict()
    network = timm.create_model("test_vit", img_size=64).eval()
    positions = timm.layers.resample_abs_pos_embed(state["pos_embed"], (4, 4))
    network.load_state_dict(state | {"pos_embed": positions})
    expected = eager(network, network.head, inputs(photos, 64, network.pretrained_cfg))
    assert_close(run("test_vit@64", photos, LARGE_JOB)[0], expected)


@pytest.mark.parametrize("name", ["efficientnet_b0.ra_in1k", "vit_small_patch14_dinov2.lvd142m"])
def test_real_weights_agree_with_eager_timm(run, photos, name):
    if not isinstance(file := try_to_load_from_cache(f"timm/{name}", "model.safetensors"), str):
        pytest.skip(f"{name} has not been downloaded")
    sizing = {"img_size": 224} if "vit" in name else {}
    network = timm.create_model(name, True, pretrained_cfg_overlay={"file": file}, **sizing).eval()
    ours, used = run(f"{name}@224", photos, LARGE_JOB)
    assert used.startswith("onnxruntime")
    assert_close(ours, eager(network, network.get_classifier(), inputs(photos, 224, IMAGENET)))


@pytest.mark.parametrize(
    ("name", "architecture", "width"),
    [("xception", "legacy_xception", 2048), ("nasnetalarge", "nasnetalarge", 4032)],
)
def test_the_papers_timm_networks_load_by_their_short_names(run, photos, name, architecture, width):
    network = publish(name, lambda: timm.create_model(architecture))
    ours, _ = run(f"{name}@75", photos)
    assert ours["pool"].shape == (len(photos), width)
    assert_close(ours, eager(network, network.get_classifier(), inputs(photos, 75, network.pretrained_cfg)))


@pytest.mark.parametrize(
    ("name", "head", "width"), [("alexnet", "classifier.6", 4096), ("shufflenet_v2_x1_0", "fc", 1024)]
)
def test_torchvision_networks_agree_with_torchvision(run, photos, name, head, width):
    assert Catalogue.load().card(name).url == torchvision.models.get_model_weights(name).IMAGENET1K_V1.url
    network = publish(name, lambda: torchvision.models.get_model(name))
    ours, used = run(name, photos, LARGE_JOB)
    assert used.startswith("onnxruntime")
    assert ours["pool"].shape == (len(photos), width)
    assert_close(ours, eager(network, network.get_submodule(head), inputs(photos, 224, IMAGENET)))


def test_shufflenet_gives_the_tensors_before_its_softmax(run, photos):
    """The onnx package ships the model zoo's graph, with placeholders for its weights."""
    model = onnx.load(Path(onnx.__file__).parent / "backend/test/data/light/light_shufflenet.onnx")
    graph, random = model.graph, np.random.default_rng(0)
    shapes = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "ConstantOfShape":
            shape = shapes[node.input[0]]
            drawn = random.normal(0, np.prod(shape[1:]) ** -0.5, shape) if len(shape) > 1 else np.full(shape, 0.5)
            value = onnx.numpy_helper.from_array(np.float32(drawn))
            node.CopyFrom(onnx.helper.make_node("Constant", [], node.output, value=value))
    onnx.save(model, landing_place(Catalogue.load().card("shufflenet")))
    ours, _ = run("shufflenet", photos[:1])

    import onnxruntime

    session = onnxruntime.InferenceSession(model.SerializeToString())
    (softmax,) = session.run(None, {"gpu_0/data_0": inputs(photos[:1], 224, IMAGENET).numpy()})
    assert ours["pool"].shape == (1, 544)
    assert_close({"softmax": torch.from_numpy(ours["logits"]).softmax(dim=1).numpy()}, {"softmax": softmax})


def test_a_second_small_job_gets_a_graph(run, photos):
    engines = [run("test_resnet@32", photos, weights="random")[1].split()[0] for _ in range(3)]
    assert engines == ["torch", "onnxruntime", "onnxruntime"]


def damage(path):
    model = onnx.load(path)
    for tensor in model.graph.initializer:
        tensor.raw_data = bytes(len(tensor.raw_data))
    onnx.save(model, path)


@pytest.mark.parametrize("files", ["**/*.onnx", "*/late.onnx"])
def test_a_damaged_graph_is_made_again(run, photos, empty_cache, files):
    before, _ = run("test_resnet@32", photos, LARGE_JOB, weights="random")
    for path in (paths := list(empty_cache.glob(f"graphs/*/{files}"))):
        damage(path)
    after, used = run("test_resnet@32", photos, weights="random")
    assert used.startswith("onnxruntime")
    assert_close(after, before)
    assert all(any(any(each.raw_data) for each in onnx.load(path).graph.initializer) for path in paths)


def test_a_model_file_gets_a_sound_and_portable_graph_though_a_tuned_one_is_in_use(run, photos, empty_cache):
    expected, _ = run("test_efficientnet", photos[:1], LARGE_JOB, weights="random")
    (path,) = empty_cache.glob("graphs/*/graph.onnx")
    damage(path)
    kit = backbones.plan(parse_terms("test_efficientnet")[0], backbones.Choices({}, "random"))
    (portable,) = packed_networks([kit])
    assert {node.domain for node in onnx.load_model_from_string(portable.graph).graph.node} == {""}
    (engine,) = portable.engines().values()
    layers = engine.compute([engine.prepare(picture_of(photos[0]), "")])
    assert_close(dict(zip(expected, layers, strict=True)), expected)


@blocked
@pytest.mark.parametrize("group", ["test_efficientnet", "test_efficientnet:stages", "legacy_seresnet18@96"])
def test_a_tuned_graph_keeps_its_maps_in_blocks_and_its_images_apart(run, photos, empty_cache, group):
    name = re.split("[:@]", group)[0]
    publish(name, lambda: timm.create_model(name))
    exact, used = run(group, photos)
    assert used.startswith("torch")
    together, _ = run(group, photos, LARGE_JOB)
    assert_close(together, exact)
    parts = [onnx.load(path) for path in empty_cache.glob("graphs/*/tuned-*/*.onnx")]
    assert len(parts) == 2
    if "efficientnet" in name:
        assert not any(node.op_type in ("ReduceMean", "ReorderInput") for part in parts for node in part.graph.node)
    alone, _ = run(group, photos[2:3])
    assert all(np.array_equal(alone[layer][0], together[layer][2]) for layer in alone)


@blocked
def test_a_graph_that_is_tuned_badly_runs_as_it_was_exported(run, photos, empty_cache, monkeypatch):
    sound = tuning.tune

    def tune(source, folder):
        sound(source, folder)
        damage(folder / "late.onnx")

    expected, _ = run("test_resnet@32", photos, weights="random")
    monkeypatch.setattr(tuning, "tune", tune)
    ours, used = run("test_resnet@32", photos, LARGE_JOB, weights="random")
    assert used.startswith("onnxruntime")
    assert_close(ours, expected)
    monkeypatch.setattr(tuning, "tune", sound)
    run("test_resnet@32", photos, weights="random")
    assert not list(empty_cache.glob("graphs/*/*/late.onnx"))  # it is not tried again


@pytest.mark.parametrize("fault", ["fails", "differs"])
def test_a_network_that_exports_badly_runs_in_torch(run, photos, monkeypatch, caplog, fault):
    def export(network, size, path, sound=modules.export_graph):
        if fault == "fails":
            raise torch.onnx.OnnxExporterError("unsupported operator")
        network.network.fc.bias.data += 0.01
        sound(network, size, path)

    expected, _ = run("test_resnet@32", photos, weights="random")
    monkeypatch.setattr(modules, "export_graph", export)
    ours, used = run("test_resnet@32", photos, LARGE_JOB, weights="random")
    assert used.startswith("torch")
    assert "runs in torch" in caplog.text
    monkeypatch.setattr(modules, "export_graph", None)  # it is not tried again
    assert run("test_resnet@32", photos, LARGE_JOB, weights="random")[1].startswith("torch")
    assert_close(ours, expected)


@pytest.mark.parametrize(("name", "size"), [("resnet50", 64), ("vit_small_patch14_dinov2", 56)])
def test_int8_is_near_float32_and_ignores_the_other_images(run, photos, name, size, capfd):
    publish(name, lambda: timm.create_model(name))
    exact, _ = run(f"{name}@{size}", photos)
    rough, _ = run(f"{name}(precision=int8)@{size}", photos)
    assert_close(rough, exact, tolerance=0.1)
    assert not np.allclose(rough["pool"], exact["pool"], rtol=1e-4)
    alone, _ = run(f"{name}@{size}", photos[2:3], precision="int8")
    np.testing.assert_array_equal(alone["pool"], rough["pool"][2:3])
    assert capfd.readouterr() == ("", "")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("float16", 2e-2)])
def test_cuda_gives_the_vectors_of_the_cpu(run, photos, precision, tolerance):
    ours, used = run("test_resnet", photos, device="cuda", precision=precision, weights="random")
    assert used.endswith("cuda")
    assert_close(ours, run("test_resnet", photos, weights="random")[0], tolerance)


@pytest.mark.parametrize(
    ("group", "device", "message"),
    [
        ("test_resnet(precision=int8)", "cpu", "int8 is offered for resnet50"),
        ("test_resnet(precision=float16)", "cpu", "needs a CUDA device"),
        ("test_resnet", "cuda:99", "There is no cuda:99"),
        ("test_vit@8", "cpu", "size 8"),
        ("shufflenet@64", "cpu", "takes size 224"),
        ("rescnn", "cpu", "fstore train rescnn"),
    ],
)
def test_what_a_network_cannot_do_is_explained(run, photos, group, device, message):
    with pytest.raises(UsageError, match=message):
        run(group, photos, device=device, weights="random")
