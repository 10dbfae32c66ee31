"""Repositories on the hub, as small seeded models that lie where a download would have put them."""

import json

import huggingface_hub
import numpy as np
import open_clip
import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import save_file

import featurestore as fs
from featurestore.errors import WeightsError
from featurestore.extractors.networks.catalogue import Catalogue

pytestmark = pytest.mark.usefixtures("empty_cache")

SMALL = {"hidden_size": 32, "num_hidden_layers": 4, "num_attention_heads": 2, "intermediate_size": 64}
VISION = SMALL | {"image_size": 32, "patch_size": 8}
SCALING = {"image_mean": [0.5, 0.4, 0.3], "image_std": [0.2, 0.3, 0.4]}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """The folder of `lab/model`, in a cache that never goes online."""
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    (folder := tmp_path / "hub/models--lab--model/snapshots" / ("a" * 40)).mkdir(parents=True)
    (folder.parents[1] / "refs").mkdir()
    (folder.parents[1] / "refs/main").write_text(folder.name)
    torch.manual_seed(0)
    return folder


def batch_of(photos, size=32):
    squares = np.array([each.convert("RGB").resize((size, size), Image.Resampling.BICUBIC) for each in photos])
    return torch.tensor((squares / 255 - SCALING["image_mean"]) / SCALING["image_std"]).permute(0, 3, 1, 2).float()


def assert_close(ours, exact):
    assert np.linalg.norm(ours - exact.detach().numpy()) < 1e-4 * np.linalg.norm(ours)


def publish(folder, model):
    model.eval().save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps(SCALING | {"size": {"height": 32, "width": 32}}))
    return model


MODELS = {
    "classifier": (
        lambda: transformers.ViTForImageClassification(transformers.ViTConfig(**VISION, num_labels=3)),
        lambda model, batch: model.vit(batch).last_hidden_state[:, 0],
    ),
    "encoder": (
        lambda: transformers.Dinov2Model(transformers.Dinov2Config(**VISION)),
        lambda model, batch: model(batch).pooler_output,
    ),
    "encoder without its pooler": (
        lambda: transformers.ViTModel(transformers.ViTConfig(**VISION), add_pooling_layer=False),
        lambda model, batch: model(batch).last_hidden_state[:, 0],
    ),
    "convolutions": (
        lambda: transformers.ResNetForImageClassification(
            transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16, 32], depths=[1, 1, 1])
        ),
        lambda model, batch: model.resnet(batch).pooler_output.flatten(1),
    ),
    "two towers": (
        lambda: transformers.CLIPModel(
            transformers.CLIPConfig(text_config=SMALL, vision_config=VISION, projection_dim=8)
        ),
        lambda model, batch: model.visual_projection(model.vision_model(batch).pooler_output),
    ),
}


@pytest.mark.parametrize("job", [1, 10**6])
@pytest.mark.parametrize("kind", MODELS)
def test_transformers_models_agree_with_their_library(run, photos, repository, kind, job):
    create, pool = MODELS[kind]
    model = publish(repository, create())
    ours, engine = run("lab/model:stages", photos, job)
    assert engine.startswith("torch" if job == 1 else "onnxruntime")
    assert_close(ours["pool"], pool(model, batch_of(photos)))
    assert "stage4" in ours
    if "logits" in ours:
        assert_close(ours["logits"], model(batch_of(photos)).logits)


def test_the_stages_of_a_transformers_resnet_are_its_own(run, photos, repository):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8, 16, 32], depths=[1, 1, 1])
    publish(repository, transformers.ResNetModel(config))
    assert [each.shape[1] for each in run("lab/model:stages", photos)[0].values()] == [8, 16, 32, 64, 32]


def test_a_transformers_model_takes_another_size(run, photos, repository):
    model = publish(repository, MODELS["classifier"][0]())
    assert_close(
        run("lab/model@48", photos)[0]["logits"], model(batch_of(photos, 48), interpolate_pos_encoding=True).logits
    )


def test_a_timm_repository_takes_the_options_that_its_page_asks_for(run, photos, repository):
    network = timm.create_model("test_vit", init_values=0.5, img_size=32, num_classes=0, depth=2).eval()
    save_file(network.state_dict(), repository / "model.safetensors")
    published = {"input_size": [3, 32, 32], "fixed_input_size": True, "classifier": "head"}
    published |= {"mean": SCALING["image_mean"], "std": SCALING["image_std"]}
    config = {"architecture": "test_vit", "num_classes": 0, "model_args": {"depth": 2}, "pretrained_cfg": published}
    (repository / "config.json").write_text(json.dumps(config))
    with pytest.raises(WeightsError, match=r"(?s)ls1\.gamma.*any settings it needs"):
        run("hf-hub:lab/model", photos)
    for job in 1, 10**6:
        assert_close(run("hf-hub:lab/model(init_values=1e-5)", photos, job)[0]["pool"], network(batch_of(photos)))


def test_an_open_clip_repository_gives_its_image_embedding(run, photos, repository):
    vision = {"image_size": 32, "layers": 2, "width": 64, "patch_size": 8}
    config = {
        "embed_dim": 16,
        "vision_cfg": vision,
        "text_cfg": {"layers": 1, "width": 16, "heads": 1, "vocab_size": 9},
    }
    model = open_clip.CLIP(**config).eval()
    save_file(model.state_dict(), repository / "open_clip_model.safetensors")
    scaling = {"mean": SCALING["image_mean"], "std": SCALING["image_std"]}
    (repository / "open_clip_config.json").write_text(json.dumps({"model_cfg": config, "preprocess_cfg": scaling}))
    for job, expected in (1, "torch"), (10**6, "onnxruntime"):
        ours, engine = run("lab/model", photos, job)
        assert engine.startswith(expected)
        assert_close(ours["pool"], model.encode_image(batch_of(photos)))


def test_features_are_called_by_the_model_or_a_name_and_serve_new_images(repository, make_images, tmp_path):
    publish(repository, MODELS["encoder"][0]())
    store = fs.Store(tmp_path / "store")
    assert fs.extract(store, "lab/model", images=make_images(tmp_path / "some")).features[0].name == "model@32"
    assert fs.extract(store, "hf-hub:lab/model", name="ours").features[0].name == "ours@32"
    run = fs.evaluate(store, "lab/model,model,ours")
    assert len({each.accuracy for each in run.results}) == 1
    assert len(fs.predict(store, run, make_images(tmp_path / "new", count=1, seed=2)).labels) == 2


def test_a_repositorys_code_runs_only_when_asked(repository, make_images, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.syspath_prepend(tmp_path / "modules")
    publish(
        repository, transformers.ResNetModel(transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1]))
    )
    (repository / "own.py").write_text(
        f"import transformers\nopen({str(tmp_path / 'ran')!r}, 'w').close()\n"
        "class Config(transformers.ResNetConfig):\n    model_type = 'own'\n"
        "class Model(transformers.ResNetModel):\n    config_class = Config\n"
    )
    config = json.loads((repository / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (repository / "config.json").write_text(json.dumps(config))
    images = make_images(tmp_path / "some", count=1)
    with pytest.raises(WeightsError, match="--trust-remote-code"):
        fs.extract(tmp_path / "store", "lab/model", images=images)
    assert not (tmp_path / "ran").exists()
    assert fs.extract(tmp_path / "store", "lab/model", images=images, trust_remote_code=True).features[0].computed == 2
    assert (tmp_path / "ran").exists()


def test_a_gated_model_says_how_to_log_in(run, photos, repository, monkeypatch):
    def refuse(*_):
        raise huggingface_hub.errors.GatedRepoError.__new__(huggingface_hub.errors.GatedRepoError)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(WeightsError, match=r"(?s)huggingface\.co/lab/closed.*hf auth login"):
        run("lab/closed", photos)


def test_a_repository_that_is_absent_or_holds_no_image_model_is_named(run, photos, repository):
    with pytest.raises(WeightsError, match="lab/absent could not be read"):
        run("lab/absent", photos)
    (repository / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(WeightsError, match="lab/model is not an image model"):
        run("lab/model", photos)


@pytest.mark.parametrize(
    ("name", "now"),
    [("hf-hub:timm/resnet18.a1_in1k", "resnet18.a1_in1k"), ("tf_efficientnet_b0_ns", "tf_efficientnet_b0.ns_jft_in1k")],
)
def test_timms_repositories_and_older_names_are_its_networks(name, now):
    assert Catalogue.load().card(name) == Catalogue.load().card(now)
