"""Where work runs: on this machine's threads, or on a Dask cluster's workers."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mdmcorpus.errors import MdmError, extra
from mdmcorpus.progress import interrupted

CLUSTER_SESSIONS = 16


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def keep_to_one_thread() -> None:
    """The pool fills the cores, so the libraries that are loaded by now must start no threads of their own."""
    from threadpoolctl import threadpool_limits

    threadpool_limits(1)
    if cv2 := sys.modules.get("cv2"):
        cv2.setNumThreads(1)


class Pool(Executor):
    sessions = 1  # that are worked on side by side

    def run(self, work: Callable[[Executor], Any], splits: bool = False) -> Any:
        """Do a step, which is given a pool for its parts. One that `splits` does little but hand those out."""
        raise NotImplementedError


class LocalPool(ThreadPoolExecutor, Pool):
    """Threads suffice: the decoder, the detector and the compiled kernels all release the GIL.

    Steps and their parts run on the same threads, so there are never more at work than `jobs`.
    """

    def __init__(self, jobs: int) -> None:
        self._own = threading.local()
        super().__init__(jobs, initializer=setattr, initargs=(self._own, "is_worker", True))
        self.sessions = min(jobs, 2 + jobs // 8)

    def run(self, work: Callable[[Executor], Any], splits: bool = False) -> Any:
        return self.submit(work, self).result()

    def map(
        self, fn: Callable[..., Any], *lists: Iterable[Any], timeout: float | None = None, chunksize: int = 1
    ) -> Iterator[Any]:
        """A worker that waits for its parts does those that nobody has begun."""
        if not hasattr(self._own, "is_worker"):
            yield from super().map(fn, *lists)
            return
        jobs = [partial(fn, *arguments) for arguments in zip(*lists)]
        futures, waiting, own = [self.submit(job) for job in jobs], deque(range(len(jobs))), {}
        try:
            for index, future in enumerate(futures):
                while waiting and (not future.done() or waiting[0] == index):
                    if interrupted.is_set():
                        raise CancelledError
                    if futures[taken := waiting.popleft()].cancel():
                        own[taken] = jobs[taken]()
                yield own.pop(index) if index in own else future.result()
        finally:
            for future in futures:
                future.cancel()

    def __exit__(self, kind: object, *error: object) -> None:
        if kind is KeyboardInterrupt:
            interrupted.set()
        self.shutdown(cancel_futures=True)
        interrupted.clear()


def local_pool(jobs: int | None = None) -> LocalPool:
    keep_to_one_thread()
    return LocalPool(jobs or cores())


class ClusterPool(Pool):
    """A step that splits is run here and sends its parts to the workers. Any other goes to one worker, whole."""

    sessions = CLUSTER_SESSIONS

    def __init__(self, client: Any) -> None:
        self._executor = client.get_executor(pure=False)

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **options: Any) -> Future[Any]:
        return self._executor.submit(partial(_on_worker, partial(work, *arguments, **options)))

    def run(self, work: Callable[[Executor], Any], splits: bool = False) -> Any:
        from distributed import KilledWorker

        try:
            return work(self) if splits else self.submit(_on_one_core, work).result()
        except (KilledWorker, CancelledError) as error:
            raise MdmError(
                "the cluster lost its scheduler, or several workers in turn. Stored work is safe. "
                "Give each worker's thread 1 GB, and run the command again."
            ) from error


_prepare_worker = cache(keep_to_one_thread)


def _on_worker(work: Callable[[], Any]) -> Any:
    _prepare_worker()
    return work()


def _on_one_core(work: Callable[[Executor], Any]) -> Any:
    with LocalPool(1) as pool:
        return pool.run(work)


def _check_worker(corpus: Path, release: str) -> None:
    if version("mdmcorpus") != release:
        raise MdmError(f"a worker has mdmcorpus {version('mdmcorpus')}, and this is {release}. Install the same there.")
    if not (corpus / "corpus.json").is_file():
        raise MdmError(f"{corpus}: the workers cannot see it. Put it on a file system that they share, at that path.")


@contextmanager
def cluster_pool(address: str, corpus: Path) -> Iterator[Pool]:
    """`address` is a Dask scheduler's, or the file that it wrote."""
    dask = extra("distributed", "cluster")
    try:
        client = dask.Client(scheduler_file=address) if Path(address).is_file() else dask.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise MdmError(f"{address}: no Dask scheduler answers there. Start one, or leave out --scheduler.") from error
    with client:
        if not client.nthreads():
            print(f"{address}: waiting for a worker", file=sys.stderr)
        client.submit(_check_worker, corpus, version("mdmcorpus"), pure=False).result()
        yield ClusterPool(client)
