"""This machine: its cores and memory, threads to use them, and a per-user cache folder."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from threading import Event

from platformdirs import user_cache_path


def cores() -> int:
    """The cores that this process may use, within any affinity mask or container quota."""
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


def memory() -> int:
    """The bytes of memory that this process may use, within any container or scheduler limit."""
    import psutil

    limits = [psutil.virtual_memory().total]
    for quota in Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        if quota.exists() and (text := quota.read_text().strip()).isdigit():
            limits.append(int(text))
    return int(min(limits))


def cache_folder(purpose: str) -> Path:
    """This user's cache for one purpose, created on demand under FSTORE_CACHE or the system's place."""
    folder = Path(os.environ.get("FSTORE_CACHE") or user_cache_path("fstore")) / purpose
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def in_parallel(tasks: Iterable[Callable[[], object]], threads: int, stop: Event | None = None) -> None:
    """Run the tasks. If one fails or the user interrupts, set `stop`, wait for those under way, and raise."""
    with ThreadPoolExecutor(threads) as pool:
        try:
            for future in as_completed(map(pool.submit, tasks)):
                future.result()
        except BaseException:
            if stop:
                stop.set()
            pool.shutdown(cancel_futures=True)
            raise
