"""What claiming costs and how it shares work, with jobs that are done by storing the sample's rows."""

from collections import Counter
from itertools import count, islice
from types import SimpleNamespace

import pytest
from obstore.store import S3Store

from featurestore.extraction import portion as module
from featurestore.extraction.jobs import Job, Lot
from featurestore.extraction.portion import Portion
from featurestore.storage.store import Store

LOTS, IMAGES = 100, 100


@pytest.fixture
def lots(sample):
    jobs = [Job(image, None, [], [sample.spec]) for image in sample.hashes(range(LOTS * IMAGES))]
    return [Lot(str(start), jobs[start : start + IMAGES]) for start in range(0, len(jobs), IMAGES)]


def set_pace(monkeypatch, seconds):
    """Each look at the clock finds it so much later."""
    monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=count(step=seconds).__next__))


@pytest.fixture
def requests(monkeypatch):
    counts = Counter()

    def counting(name, method):
        return lambda *arguments, **options: counts.update([name]) or method(*arguments, **options)

    for name in "get", "put", "list", "list_with_delimiter", "delete":
        monkeypatch.setattr(S3Store, name, counting(name, getattr(S3Store, name)))
    return counts


def test_quick_work_costs_little_more_than_one_request_a_lot(bucket, lots, requests, monkeypatch):
    set_pace(monkeypatch, 0)
    bucket.claims.take("warm"), bucket.claims.release("warm"), requests.clear()
    portion = Portion(bucket, lots, lambda images: None)
    done = [job.hash for job in portion.jobs()]
    portion.settle(set(done))
    portion.release()
    assert done == [job.hash for lot in lots for job in lot.jobs]
    assert (requests["put"], requests["delete"]) == (LOTS, 1)
    assert requests.total() < 1.2 * LOTS
    assert bucket.root.names("claims") == []


def test_slow_work_is_claimed_at_most_one_lot_ahead(folder, lots, monkeypatch):
    set_pace(monkeypatch, 10)
    portion = Portion(folder, lots, lambda images: None)
    assert len(list(islice(portion.jobs(), 5 * IMAGES))) == 5 * IMAGES
    assert 5 <= len(folder.root.names("claims")) <= 6
    portion.release()
    assert folder.root.names("claims") == []


def test_a_latecomer_catches_up_in_a_few_rounds_and_keeps_one_lot(bucket, lots, sample, requests, monkeypatch):
    set_pace(monkeypatch, 10)
    sample.append(bucket, range(40 * IMAGES))
    with monkeypatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "another host")
        teammate = Store(bucket.location).claims
        assert all(teammate.take(lot.key) for lot in lots[40:70])
    requests.clear()
    portion = Portion(bucket, lots, (done := []).append)
    assert next(portion.jobs()) == lots[70].jobs[0]
    assert requests["list_with_delimiter"] < 30
    assert (sum(done), portion.waiting) == (40 * IMAGES, lots[40:70])
    assert len(bucket.root.names("claims")) == 30 + 1


def test_an_error_while_claiming_leaves_no_claim(folder, lots, monkeypatch):
    portion = Portion(folder, lots, lambda images: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        next(portion.jobs())
    portion.release()
    assert folder.root.names("claims") == []
