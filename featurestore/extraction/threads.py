"""Work on several threads that an error or Ctrl-C ends in good order."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Event


def side_by_side(tasks: Iterable[Callable[[], object]], threads: int, stop: Event | None = None) -> None:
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
