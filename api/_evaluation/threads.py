"""Work spread over the cores, while the calling thread stays free for progress and for Ctrl-C."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from threadpoolctl import threadpool_limits

from gazezoo.inference._drivers.devices import num_cores

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def in_threads(
    work: Callable[[_Item], _Result], items: Iterable[_Item], waiting: Callable[[], None] = lambda: None
) -> Generator[_Result, None, None]:
    """The results in order. `waiting` is called four times a second.

    Closing it does not wait for the work.
    """
    pool = ThreadPoolExecutor(num_cores())
    try:
        # On a busy machine BLAS's own threads wait for each other, and a fit can take twenty times as long.
        with threadpool_limits(1):
            futures = [pool.submit(work, item) for item in items][::-1]
            while futures:
                while not wait(futures[-1:], 0.25).done:
                    waiting()
                yield futures.pop().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def in_a_thread(work: Callable[[], _Result]) -> _Result:
    (result,) = in_threads(lambda _: work(), [None])
    return result
