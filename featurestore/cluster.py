"""The connection to a dask.distributed cluster, for either stage."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import NamedTuple

from distributed import Client, KilledWorker, Worker

from featurestore import machine
from featurestore.errors import FstoreError, UsageError
from featurestore.feedback import note


class Capacity(NamedTuple):
    memory: int
    threads: int


def workers_of(client: Client) -> dict[str, Capacity]:
    """By their addresses, once one has joined."""
    client.wait_for_workers(1)
    return {address: Capacity(*own) for address, own in client.run(_capacity).items()}


def _capacity(dask_worker: Worker) -> tuple[int, int]:
    return dask_worker.memory_manager.memory_limit or machine.memory(), dask_worker.state.nthreads


@contextmanager
def connected(address: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except ValueError as error:
        raise UsageError(f"--scheduler takes an address such as tcp://host:8786, not {address!r}.") from error
    except OSError as error:
        raise FstoreError(f"No dask scheduler answers at {address}. Start one, or check the address.") from error
    with client:
        if not client.nthreads():
            note(f"Waiting for a worker to join {address}.")
        try:
            yield client
        except (KilledWorker, CancelledError) as error:
            raise FstoreError(
                f"The cluster gave up: {error}\nWhat was stored is kept. Check its logs, then run the command again."
            ) from error
