import subprocess
import sys
import time

import pytest

from featurestore.errors import UsageError
from featurestore.storage.claims import LEASE_SECONDS
from featurestore.storage.store import Store


def test_a_run_is_found_by_its_id_or_a_unique_start(folder):
    for id in "ab", "abc1", "abd2":
        folder.runs.save(id, {"score": 0.5, "folds": (1, 2)}, {"id": id.encode()})
    assert [folder.runs.load(text).read("id") for text in ("ab", "abc")] == [b"ab", b"abc1"]
    assert folder.runs.load("ab").meta == {"score": 0.5, "folds": [1, 2]}
    for text, message in ("a", "several runs"), ("x", "Unknown run"):
        with pytest.raises(UsageError, match=message):
            folder.runs.load(text)


def test_last_is_this_users_latest_run_in_this_store(folder, tmp_path, monkeypatch):
    for id in "z", "a":
        folder.runs.save(id, {}, {})
    Store(tmp_path / "other").runs.save("elsewhere", {}, {})
    monkeypatch.setenv("FSTORE_CACHE", str(tmp_path / "teammate"))
    teammate = Store(folder.location)
    with pytest.raises(UsageError, match="no latest run"):
        teammate.runs.load("last")
    teammate.runs.save("theirs", {}, {})
    assert (folder.runs.load("last").id, teammate.runs.load("last").id) == ("a", "theirs")


@pytest.fixture
def holder(folder):
    """Another process, which has the claim `job`."""
    take = f"print(Store({folder.location!r}).claims.take('job'), flush=True); input()"
    command = [sys.executable, "-c", f"from featurestore.storage.store import Store; {take}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "True\n"
        yield process
        process.kill()


def test_a_claim_holds_until_its_process_is_killed(folder, holder):
    folder.claims.release("job")
    assert not folder.claims.take("job")
    assert folder.claims.take("another job")
    holder.kill()
    holder.wait()
    assert folder.claims.take("job")


@pytest.mark.parametrize("skew", [LEASE_SECONDS + 5, -LEASE_SECONDS - 5])
def test_a_claim_of_another_host_lapses_whichever_clock_is_ahead(folder, holder, monkeypatch, skew):
    holder.kill()
    holder.wait()
    monkeypatch.setattr("socket.gethostname", lambda: "another host")
    assert not folder.claims.take("job")
    then = time.time() + skew
    monkeypatch.setattr(time, "time", lambda: then)
    assert folder.claims.take("job")


def test_a_garbled_claim_stalls_nobody(folder, holder):
    (name,) = folder.root.names("claims")
    folder.root.write(f"claims/{name}", b"\xff{")
    assert folder.claims.take("job")


def test_a_claim_that_lapsed_and_passed_to_another_is_not_released(folder, monkeypatch):
    assert folder.claims.take("job")
    then = time.time() + LEASE_SECONDS + 5
    monkeypatch.setattr(time, "time", lambda: then)
    with monkeypatch.context() as patch:
        patch.setattr("socket.gethostname", lambda: "another host")
        assert Store(folder.location).claims.take("job")
    folder.claims.release("job")
    assert not folder.claims.take("job")
