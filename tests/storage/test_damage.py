import json
import shlex
from itertools import compress
from pathlib import Path

import pytest

from featurestore.errors import MissingFeaturesError, StoreError
from featurestore.upkeep.compact import compact
from featurestore.upkeep.rm import rm
from featurestore.upkeep.sync import sync
from featurestore.upkeep.verify import verify


def flip(file):
    data = bytearray(file.read_bytes())
    data[len(data) // 2] ^= 1
    file.write_bytes(data)


def truncate(file):
    file.write_bytes(file.read_bytes()[:-5])


def half_copy(file):
    """The segment's marker has arrived, and none of its chunks."""
    for chunk in file.parents[1].glob("*/c.*"):
        chunk.unlink()


def only(store, pattern):
    (file,) = Path(store.location).glob(pattern)
    return file


@pytest.fixture
def filled(folder, sample, small_chunks):
    folder.datasets.save(sample.dataset(range(12)))
    sample.append(folder, range(12))
    return folder


def heal(store, sample):
    """What `extract` does. Returns the images that it had to compute."""
    lost = list(compress(range(12), ~store.features[sample.spec].holds(sample.hashes(range(12)))))
    sample.append(store, lost)
    return lost


@pytest.mark.parametrize("harm", [flip, truncate, Path.unlink, half_copy])
def test_a_damaged_chunk_is_detected_never_served_and_healed(filled, sample, caplog, harm):
    harm(only(filled, "features/*/*/pool/c.1.0"))
    spoilt = list(range(12) if harm is half_copy else range(4, 8))
    with pytest.raises(MissingFeaturesError) as raised:
        filled.features[sample.spec].read(sample.hashes(range(12)), "pool")
    assert raised.value.missing == sample.hashes(spoilt)
    assert "fstore verify" in caplog.text
    report = verify(filled)
    assert not report.sound
    assert [each.cure for each in report.damage] == ["fstore extract --dataset chest --backbone net@8"]

    assert heal(filled, sample) == spoilt
    assert sample.is_stored(filled, range(12))
    report = verify(filled)
    assert report.sound
    command = report.damage[0].cure.split("fstore ")[1].split()
    compact(filled, prune=True) if command == ["compact", "--prune"] else rm(filled, command[1], yes=True)
    assert verify(filled).damage == []
    assert sample.is_stored(filled, range(12))


@pytest.mark.parametrize(
    "file", ["*/zarr.json", "*/*/zarr.json", "*/*/hash/c.0.0", "*/*/logits/zarr.json", "*/*/logits/c.0.0"]
)
def test_damage_to_any_file_of_a_set_is_detected_and_healed(filled, sample, file):
    flip(only(filled, f"features/{file}"))
    assert not verify(filled).sound
    assert heal(filled, sample) == list(range(12))
    assert verify(filled).sound


@pytest.mark.parametrize("file", ["*/zarr.json", "*/*/zarr.json", "*/*/hash/c.0.0"])
def test_sync_does_not_pass_over_rows_that_it_cannot_even_list(filled, tmp_path, file):
    flip(only(filled, f"features/{file}"))
    assert not sync(filled, tmp_path / "copy").complete


def test_unhealed_damage_is_never_compacted_or_pruned_away(filled, sample):
    flip(chunk := only(filled, "features/*/*/pool/c.1.0"))
    sample.append(filled, [20])
    sample.append(filled, [21])
    assert [(each.before, each.after) for each in compact(filled, prune=True).merged] == [(3, 2)]
    assert chunk.exists()
    assert sample.is_stored(filled, [0, 11, 20, 21])


def test_sync_copies_what_is_sound_and_heals_from_a_copy(filled, sample, tmp_path):
    sync(filled, tmp_path / "backup")
    flip(only(filled, "features/*/*/pool/c.1.0"))
    flip(only(filled, "datasets/chest/*.parquet"))
    partial = sync(filled, tmp_path / "partial")
    assert not partial.complete
    assert [(item.copied, item.damaged) for item in partial.items] == [(8, 4), (0, 1)]
    assert (verify(tmp_path / "partial").damage, verify(tmp_path / "partial").leftovers) == ([], [])
    assert [item.copied for item in sync(tmp_path / "backup", filled).items] == [4, 1]
    assert verify(filled).sound


def test_any_flipped_byte_of_a_dataset_is_detected(filled):
    file = only(filled, "datasets/chest/*.parquet")
    data = file.read_bytes()
    for place in range(0, len(data), 3):
        file.write_bytes(data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :])
        with pytest.raises(StoreError, match="fstore rm 'chest@"):
            filled.datasets.load(None)


@pytest.mark.parametrize("file", ["zarr.json", "*/scores"])
def test_a_damaged_run_is_refused_and_can_be_removed(filled, file):
    filled.runs.save("run", {"summary": "lda " * 50}, {"scores": b"0.9"})
    flip(only(filled, f"runs/run/{file}"))
    with pytest.raises(StoreError, match="fstore rm runs/run"):
        filled.runs.load("run").read("scores")
    assert [each.key for each in verify(filled).damage] == ["runs/run"]
    rm(filled, "runs/run", yes=True)
    assert verify(filled).sound


def test_the_command_that_verify_prints_heals_a_real_extraction(fstore, make_images, tmp_path):
    fstore("extract", make_images(tmp_path / "chest", count=5), "--backbone", "pixels@8")
    for chunk in tmp_path.glob("store/features/*/*/[pt]*/c.0.0"):
        flip(chunk)
    assert "fstore extract" in fstore("evaluate", "--features", "pixels", status=1).stderr
    damage = json.loads(fstore("verify", "--json", status=1).stdout)["damage"]
    assert len(damage) == 2
    for each in damage:
        fstore(*shlex.split(each["cure"])[1:])
    assert "All damage is healed" in fstore("verify").stdout
