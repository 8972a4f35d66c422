"""Runs jobs on Ray's workers, one model in each, and gives their records in input order.

Only names go out and only records come back, so every machine must see the inputs under the same path.
"""

import io
import logging
import os
import secrets
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, redirect_stdout, suppress
from itertools import islice
from typing import Any

import msgspec

from cvtool.batch.pipeline import Job, MakeJobs
from cvtool.batch.read_ahead import read_ahead
from cvtool.cores import available_cores
from cvtool.errors import CvtoolError, reason
from cvtool.formats.writer import Result
from cvtool.media import watchdog
from cvtool.media.source import Source
from cvtool.records import Record

Start = Callable[[str, int], MakeJobs]
"""Called on a worker with its device and its number of threads. Loads the model."""

_TRIES = 3
_SECONDS_TO_RETURN = 600
_THREADS_PER_WORKER = 4
_INPUTS_PER_WORKER = {"cpu": 4, "cuda": 32}


class _BytesOnly(io.TextIOWrapper):
    """Ray prints its remarks on standard output, where only our data may go."""

    def write(self, text: str) -> int:
        return len(text)

    def close(self) -> None:
        """The buffer is only borrowed."""


@contextmanager
def connected(address: str) -> Iterator[None]:
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    settings: dict[str, object] = {}
    if address == "local":
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # on any system, keeps Ray to loopback
        os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
        settings = {
            "num_cpus": available_cores(),
            "include_dashboard": False,
            "_node_ip_address": "127.0.0.1",
        }
    try:
        import ray
    except ImportError as error:
        raise CvtoolError("--ray needs Ray: install cvtool with its `ray` extra") from error
    stop = signal.getsignal(signal.SIGTERM)
    with redirect_stdout(_BytesOnly(sys.stdout.buffer)):
        try:
            ray.init(address, logging_level=logging.CRITICAL, log_to_driver=False, **settings)
        except (OSError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise CvtoolError(
                f"cannot reach Ray at {address}: {reason(error)}; check `ray status`, or use --ray local"
            ) from error
        signal.signal(signal.SIGTERM, stop)  # Ray has put its own in place
        try:
            yield
        finally:
            ray.shutdown()


class _Model:
    """Lives on a worker. Ray makes it anew when that dies."""

    def __init__(self, start: Start, device: str, threads: int, folder: str) -> None:
        self._failure: Exception | None = None
        try:
            with suppress(OSError):  # absolute paths work without it
                os.chdir(folder)
            self._make_jobs = start(device, threads)
        except (CvtoolError, OSError) as error:
            self._failure = error
        threading.Thread(target=_end_if_hung, daemon=True).start()

    def failure(self) -> Exception | None:
        return self._failure

    def records(self, source: Source, skipped: int) -> Iterator[bytes]:
        if self._failure:
            raise self._failure
        with closing(self._make_jobs([source])) as jobs:
            for _, results in jobs:
                for result in islice(results, skipped, None):
                    yield msgspec.json.encode(result.record)


def _end_if_hung() -> None:
    while not watchdog.tick():
        time.sleep(1)
    os._exit(watchdog.HUNG)


class Cluster:
    def __init__(self, start: Start, device: str, threads: int | None) -> None:
        """A worker for each GPU or, without any, for each `threads` cores that the cluster has now."""
        import ray

        resources = ray.cluster_resources()
        cores, gpus = int(resources.get("CPU", 0)), 0 if device == "cpu" else int(resources.get("GPU", 0))
        if not cores or (device not in ("auto", "cpu") and not gpus):
            raise CvtoolError(
                f"the Ray cluster has no {'GPU' if cores else 'workers'}; "
                "add some, or change --device or --ray"
            )
        nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
        if gpus:
            share = min(int(node.get("CPU", 0) // node["GPU"]) for node in nodes if node.get("GPU"))
            threads, count = min(threads or share, share), gpus
        else:
            largest = int(max(node.get("CPU", 0) for node in nodes))
            threads = min(threads or max(1, min(_THREADS_PER_WORKER, largest // 2)), largest)
            count = sum(int(node.get("CPU", 0)) // threads for node in nodes)
        device = "cuda" if gpus else "cpu"
        self._depth = _INPUTS_PER_WORKER[device]
        model = ray.remote(
            num_cpus=threads, num_gpus=int(bool(gpus)), max_restarts=-1, max_concurrency=self._depth
        )(_Model)
        self._actors = [model.remote(start, device, max(1, threads), os.getcwd()) for _ in range(count)]
        self._ready: list[Any] = []
        self._starting: dict[Any, Any] = {}
        for actor in self._actors:
            self._await(actor)
        self._calls: dict[Any, Any] = {}
        """The actor of each call that may not have ended yet."""
        self._lock = threading.Lock()
        self._admit(wait=True)

    def jobs(self, sources: Iterable[Source]) -> Generator[Job]:
        """Inputs are sent out only a little ahead of the one that is being written."""
        calls = ((source, self._call(source, 0)) for source in sources)
        with closing(read_ahead(calls, self._depth * len(self._actors))) as sent:
            for source, call in sent:
                yield source, self._results(source, call)

    def _results(self, source: Source, call: Any) -> Iterator[Result]:
        import ray

        done = 0
        for tries_left in reversed(range(_TRIES)):
            try:
                for line in call:
                    yield Result(msgspec.json.decode(ray.get(line), type=Record))
                    done += 1
                return
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None
            except ray.exceptions.RayError:
                if tries_left:
                    call = self._call(source, done)
        yield Result(Record.about(source.path, error=f"its worker died or hung {_TRIES} times"))

    def _call(self, source: Source, skipped: int) -> Any:
        """On the least busy worker that is up."""
        with self._lock:
            self._forget_ended_calls()
            self._admit(wait=not self._ready)
            actor = min(self._ready, key=Counter(self._calls.values()).__getitem__)
            call = actor.records.options(num_returns="streaming").remote(source, skipped)
            self._calls[call.completed()] = actor
            return call

    def _forget_ended_calls(self) -> None:
        """A worker that has died gets no more until it is back."""
        import ray

        for end in ray.wait(list(self._calls), num_returns=max(1, len(self._calls)), timeout=0)[0]:
            actor = self._calls.pop(end)
            with suppress(ray.exceptions.RayError):  # `_results` reports it, in its turn
                try:
                    ray.get(end)
                except ray.exceptions.RayActorError:
                    if actor in self._ready:
                        self._ready.remove(actor)
                        self._await(actor)

    def _await(self, actor: Any) -> None:
        self._starting[actor.failure.options(max_task_retries=-1).remote()] = actor

    def _admit(self, wait: bool) -> None:
        """Takes in a worker that has loaded its model since the last look."""
        import ray

        if not self._starting:
            return
        answers, _ = ray.wait(list(self._starting), timeout=_SECONDS_TO_RETURN if wait else 0)
        if wait and not answers:
            raise CvtoolError(f"no Ray worker has come up in {_SECONDS_TO_RETURN} s; is the cluster full?")
        for answer in answers:
            try:
                failure = ray.get(answer)
            except ray.exceptions.RayError as error:
                raise CvtoolError(
                    f"a Ray worker cannot start: {str(error).strip().splitlines()[-1]}"
                ) from error
            if failure:
                raise failure
            self._ready.append(self._starting.pop(answer))
