"""Parallel execution of folds and search candidates, on joblib's worker processes or on a Dask cluster."""

import io
import os
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, nullcontext, redirect_stderr
from functools import partial
lazy import importlib
lazy import multiprocessing

lazy import joblib

from kinetab.errors import KinetabError, Parameter

MAX_LOCAL_JOBS = 8  # each worker holds a copy of the data set
SCHEDULER_TIMEOUT_SECONDS = 10


def resolve_job_count(jobs: int | None) -> int:
    """Return `jobs`, or else the count set by `joblib.parallel_config`, or else the number of cores."""
    if jobs is not None:
        if jobs < 1:
            raise KinetabError(t"invalid {Parameter('jobs', jobs)}: must be at least 1")
        return jobs
    backend, configured_jobs = joblib.parallel.get_active_backend()
    job_count = int(joblib.effective_n_jobs(configured_jobs or -1))
    if configured_jobs or type(backend).__name__ == "DaskDistributedBackend":
        return job_count
    return min(job_count, MAX_LOCAL_JOBS)


def _run_task[ResultT](parent_pid: int, function: Callable[..., ResultT], *arguments: object) -> ResultT:
    """Call `function`. A worker shares the parent's terminal, so it shows no progress bars and ignores Ctrl-C.

    The parent handles the interrupt and stops its workers.
    """
    is_worker = os.getpid() != parent_pid
    if is_worker and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    shares_terminal = is_worker and sys.stderr.isatty()
    with redirect_stderr(io.StringIO()) if shares_terminal else nullcontext():
        return function(*arguments)


def run_tasks[ResultT](
    tasks: Sequence[partial[ResultT]], jobs: int, timeout_seconds: float | None = None
) -> Generator[ResultT]:
    """Yield the results of `tasks` in order. A task must have positional arguments only.

    If `jobs` > 1, raise `TimeoutError` after waiting `timeout_seconds` for one result.
    """
    parallel = joblib.Parallel(jobs, return_as="generator", batch_size=1, timeout=timeout_seconds if jobs > 1 else None)
    try:
        yield from parallel(joblib.delayed(_run_task)(os.getpid(), task.func, *task.args) for task in tasks)
    except multiprocessing.TimeoutError:
        raise TimeoutError from None


@contextmanager
def use_dask_cluster(address: str | None) -> Iterator[None]:
    """Send joblib's work to the Dask scheduler at `address`. "local" starts a cluster, and None changes nothing."""
    if address is None:
        yield
        return
    try:
        distributed = importlib.import_module("distributed")
    except ImportError:
        raise KinetabError(t"{Parameter('dask')} requires Dask; install it with: pip install 'kinetab[dask]'") from None
    try:
        if address == "local":
            client = distributed.Client(threads_per_worker=1, n_workers=resolve_job_count(None), dashboard_address=None)
        else:
            client = distributed.Client(address, timeout=SCHEDULER_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise KinetabError(
            t"no Dask scheduler answers at {address} ({error}); start one, or pass {Parameter('dask', 'local')}"
        ) from error
    with client, joblib.parallel_config(backend="dask"):
        yield
