"""Interruptions, two people at one job, and clusters."""

import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest

from featurestore.adding.add import add
from featurestore.errors import FstoreError
from featurestore.expressions import parse_terms
from featurestore.extraction import commits
from featurestore.extraction.extract import extract
from featurestore.extractors.descriptors.pixels import Pixels
from featurestore.requests import AddRequest, ExtractRequest
from featurestore.storage.store import Store

IMAGES = 400
SLOW = "lbp(points=24)"


@pytest.fixture(scope="module")
def images(tmp_path_factory, make_images):
    return make_images(tmp_path_factory.mktemp("team") / "scans", count=IMAGES // 2, size=16)


@pytest.fixture
def store(tmp_path, images):
    store = Store(tmp_path / "store")
    add(store, AddRequest(images))
    return store


@pytest.fixture
def launch(tmp_path):
    """Start a program of this environment. It is killed when the test ends."""
    with ExitStack() as stack:

        def launch(program, *arguments):
            command = [Path(sys.executable).with_name(program), *map(str, arguments)]
            errors = subprocess.DEVNULL if program == "dask" else subprocess.PIPE
            process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=errors, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield launch


def wait_for(condition):
    for _ in range(6000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never happened")


def computed(process):
    output, errors = process.communicate(timeout=120)
    assert process.returncode == 0, errors
    return json.loads(output)["features"][0]["computed"]


def vectors(store, group):
    spec, layer = store.features.find(parse_terms(group)[0])
    return store.features[spec].read(store.datasets.load()["hash"], layer)


def claims(store):
    return list(Path(store.location).glob("claims/[0-9a-f]*"))


def watch_pixels(monkeypatch, on_image):
    """Call `on_image` with the count of vectors so far, each time that one is computed."""
    seen, lock = [], threading.Lock()

    def describe(image):
        with lock:
            seen.append(image)
            on_image(len(seen))
        return image.ravel() / 255

    monkeypatch.setattr(Pixels, "describer", lambda self, size: describe)
    return seen


def test_ctrl_c_loses_nothing_that_was_computed(store, monkeypatch):
    def interrupt(count):
        if count == 40:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.02 * (count >= 40))

    seen = watch_pixels(monkeypatch, interrupt)
    with pytest.raises(KeyboardInterrupt):
        extract(store, ExtractRequest("pixels"))
    assert not claims(store)
    monkeypatch.undo()
    (group,) = extract(store, ExtractRequest("pixels")).features
    assert 40 <= group.cached == len(seen) < IMAGES


def test_an_error_keeps_the_batches_before_it(store, monkeypatch):
    watch_pixels(monkeypatch, lambda count: 1 / (count != IMAGES))
    with pytest.raises(ZeroDivisionError):
        extract(store, ExtractRequest("pixels"))
    monkeypatch.undo()
    assert 1 <= extract(store, ExtractRequest("pixels")).features[0].computed <= 32


def test_rows_are_committed_in_parts_when_they_outgrow_their_memory(store, monkeypatch):
    monkeypatch.setattr(commits, "_COMMIT_BYTES", 1)
    extract(store, ExtractRequest("pixels"))
    assert len(list(Path(store.location).glob("features/pixels-*/*/zarr.json"))) > 1
    assert len(vectors(store, "pixels")) == IMAGES


def test_a_killed_extraction_resumes_from_its_last_commit(store, launch):
    hasty = "from featurestore.extraction import commits; commits.COMMIT_SECONDS = 0.1"
    script = f"{hasty}; from featurestore.cli.app import main; main()"
    victim = launch("python", "-c", script, "extract", "--backbone", SLOW)
    wait_for(lambda: any(Path(store.location).glob("features/lbp-*/*/zarr.json")))
    victim.kill()
    victim.wait()
    (group,) = extract(store, ExtractRequest(SLOW)).features
    assert 0 < group.cached < IMAGES
    assert len(vectors(store, SLOW)) == IMAGES


def test_two_people_share_one_extraction(store, launch):
    people = [launch("fstore", "extract", "--backbone", SLOW, "--json") for _ in range(2)]
    shares = list(map(computed, people))
    assert sum(shares) == IMAGES
    assert min(shares) > 0
    assert len(vectors(store, SLOW)) == IMAGES
    assert not claims(store)


def test_a_worker_killed_in_mid_run_costs_time_only(store, images, launch, tmp_path):
    loopback = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
    card = tmp_path / "scheduler.json"
    launch("dask", "scheduler", *loopback, "--port", 0, "--scheduler-file", card)
    wait_for(lambda: card.exists() and card.read_text().strip().endswith("}"))
    address = json.loads(card.read_text())["address"]
    worker = "dask", "worker", address, *loopback, "--no-nanny", "--nthreads", 1
    victim = launch(*worker)
    client = launch("fstore", "extract", "--backbone", f"{SLOW},hog", "--scheduler", address, "--json")
    wait_for(lambda: claims(store))
    victim.kill()
    launch(*worker), launch(*worker)
    output, _ = client.communicate(timeout=120)
    assert client.returncode == 0
    assert json.loads(output)["features"][0]["computed"] > 0

    local = Store(tmp_path / "local")
    extract(local, ExtractRequest(f"{SLOW},hog", images=images))
    for group in SLOW, "hog", "survey:fingerprint":
        np.testing.assert_array_equal(vectors(store, group), vectors(local, group))


def test_a_wrong_scheduler_address_is_explained(store):
    with pytest.raises(FstoreError, match="--scheduler takes an address"):
        extract(store, ExtractRequest("pixels", scheduler="nonsense://127.0.0.1:1"))


def test_waiting_for_a_teammates_claim_writes_nothing(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "elsewhere")
        assert Store(tmp_path / "store").claims.take("lot")
    ours = Store(tmp_path / "store")
    assert not ours.claims.take("lot")
    with monkeypatch.context() as patch:
        patch.setattr(ours.root, "create", lambda *_: pytest.fail("a waiter wrote"))
        assert not ours.claims.take("lot")
    next(tmp_path.glob("store/claims/[0-9a-f]*")).unlink()
    assert ours.claims.take("lot")
