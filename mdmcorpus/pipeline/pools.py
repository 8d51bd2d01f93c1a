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
from typing import Any, TypeVar

from mdmcorpus.errors import MdmError, extra
from mdmcorpus.progress import interrupted

T = TypeVar("T")
# Sessions that are worked on side by side. Two keep the cores busy while one is in a step that does not split.
LOCAL_SESSIONS, CORES_A_SESSION = 2, 8  # at the least, and one more for every so many cores
CLUSTER_SESSIONS = 16  # the command itself joins their chunks, so its memory sets this
CONNECT_SECONDS = 10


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

    def run(self, work: Callable[[Executor], T], splits: bool = False) -> T:
        """Do a step, which is given a pool for its parts. One that `splits` does little but hand those out."""
        raise NotImplementedError


class LocalPool(ThreadPoolExecutor, Pool):
    """Threads suffice: the decoder, the detector and the compiled kernels all release the GIL.

    Steps and their parts run on the same threads, so there are never more at work than `jobs`.
    """

    def __init__(self, jobs: int) -> None:
        self._thread = threading.local()
        super().__init__(jobs, initializer=setattr, initargs=(self._thread, "is_worker", True))
        self.sessions = min(jobs, LOCAL_SESSIONS + jobs // CORES_A_SESSION)

    def run(self, work: Callable[[Executor], T], splits: bool = False) -> T:
        return self.submit(work, self).result()

    def map(self, fn: Callable[..., T], *lists: Iterable[Any], **unused: Any) -> Iterator[T]:
        if hasattr(self._thread, "is_worker"):
            return self._map_on_worker([partial(fn, *arguments) for arguments in zip(*lists)])
        return super().map(fn, *lists)

    def _map_on_worker(self, jobs: list[Callable[[], T]]) -> Iterator[T]:
        """A worker that only waited for its parts would idle a core, and a pool of such workers would never finish.
        So while the next result is not there, it takes back the parts that nobody has begun, and does them itself."""
        futures = [self.submit(job) for job in jobs]
        untried = deque(range(len(jobs)))
        done_here: dict[int, T] = {}
        try:
            for index, future in enumerate(futures):
                while untried and (not future.done() or untried[0] == index):
                    if interrupted.is_set():
                        raise CancelledError
                    candidate = untried.popleft()
                    if futures[candidate].cancel():
                        done_here[candidate] = jobs[candidate]()
                yield done_here.pop(index) if index in done_here else future.result()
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

    def run(self, work: Callable[[Executor], T], splits: bool = False) -> T:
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
        is_file = Path(address).is_file()
        client = dask.Client(scheduler_file=address) if is_file else dask.Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise MdmError(f"{address}: no Dask scheduler answers there. Start one, or leave out --scheduler.") from error
    with client:
        if not client.nthreads():
            print(f"{address}: waiting for a worker", file=sys.stderr)
        client.submit(_check_worker, corpus, version("mdmcorpus"), pure=False).result()
        yield ClusterPool(client)
