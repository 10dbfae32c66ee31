"""The connection to a dask.distributed cluster, for either stage."""

from distributed import Client

from featurestore.errors import FstoreError
from featurestore.feedback import note


def connect(address: str) -> Client:
    try:
        client = Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FstoreError(
            f"No dask scheduler answers at {address}: {error}\nStart one with `dask scheduler`, or leave out --scheduler."
        ) from None
    if not client.nthreads():
        note(f"The cluster has no workers yet, so this waits for one: dask worker {address}")
    return client
