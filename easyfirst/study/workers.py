"""Running jobs on this machine's cores or GPUs: teachers before students, and no failure stops the rest."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import threading
import time
import traceback
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from tqdm import tqdm

from easyfirst.config import Config
from easyfirst.errors import Stopped, UserError, stop_on_signals

_BUSY = "busy"
GRACE_SECONDS = 60  # for a worker to save its checkpoint


@dataclass
class Job:
    name: str
    config: Config
    after: str | None = None  # its teacher's name, or its first stage's
    seconds: float = 0.0  # as estimated, for a worker
    scoring_seconds: float = 0.0  # and for the sweep's own process

    @property
    def earlier_role(self) -> str:
        return "its first stage" if self.config.first_stage() else "its teacher"


def _serve(pipe: Connection, work: Callable[[Config], object]) -> None:
    """A worker: answers each config with "" or what went wrong. If the sweep dies, it saves and stops too."""

    def watch_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    with contextlib.suppress(Stopped, EOFError, ConnectionError):
        stop_on_signals()
        tqdm.set_lock(threading.RLock())  # its default is a semaphore, which leaving at once would leak
        # A signal that another thread takes does not wake this one. So the watcher takes none, and waits are short.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
        threading.Thread(target=watch_parent, daemon=True).start()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        while True:
            if not pipe.poll(0.2):
                continue
            config = pipe.recv()
            answer = ""
            try:
                work(config)
            except BlockingIOError:
                answer = _BUSY
            except (UserError, OSError) as error:
                answer = str(error)
            except Exception as error:  # a bug, or no memory: show where, and go on to the other runs
                traceback.print_exc()
                answer = f"{type(error).__name__}: {error}"
            pipe.send(answer)
    os._exit(0)  # everything is on disk, and a second signal must not interrupt the interpreter's clean-up


class _Worker:
    def __init__(self, work: Callable[[Config], object]) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, work))
        interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # inherited, so Ctrl-C cannot break its imports
        self.process.start()
        signal.signal(signal.SIGINT, interrupt)
        theirs.close()


def _stop(processes: Sequence[BaseProcess]) -> None:
    """Ask again every second: of two signals that come together, a library's thread can take both and wake nobody."""
    deadline = time.monotonic() + GRACE_SECONDS
    while (alive := [process for process in processes if process.is_alive()]) and time.monotonic() < deadline:
        for process in alive:
            process.terminate()
        again = time.monotonic() + 1
        for process in alive:
            process.join(max(0, again - time.monotonic()))
    for process in alive:
        process.kill()


def run_jobs(
    jobs: Sequence[Job],
    devices: Sequence[str],
    work: Callable[[Config], object],
    tick: Callable[[Sequence[Job]], object] = lambda running: None,
) -> Generator[tuple[Job, str], None, None]:
    """Yield each job as it ends, with "" or why it failed. There is one worker for each entry of `devices`.

    `work` raises BlockingIOError while another sweep has the run; the job is then tried again later.
    `tick` hears of the running jobs about once a second.
    """
    waiting = list(jobs)
    unfinished = {job.name for job in jobs}
    failed = set[str]()
    workers = dict[int, _Worker]()
    running = dict[int, Job]()
    retry_at = dict[str, float]()
    ended: list[tuple[Job, str]] = []
    try:
        while waiting or running or ended:
            for job in [job for job in waiting if job.after in failed]:
                waiting.remove(job)
                failed.add(job.name)  # and so do any that wait for it
                ended.append((job, f"{job.earlier_role}, {job.after}, failed"))
            for slot in set(range(len(devices))) - running.keys():
                ready = (j for j in waiting if j.after not in unfinished and retry_at.get(j.name, 0) < time.monotonic())
                chosen = next(ready, None)
                if chosen:
                    waiting.remove(chosen)
                    running[slot] = chosen
                    if slot not in workers or not workers[slot].process.is_alive():
                        workers[slot] = _Worker(work)
                    workers[slot].pipe.send(replace(chosen.config, device=devices[slot]))
            tick(list(running.values()))
            if ended:  # only now, so that the workers are busy while the caller scores
                yield ended.pop(0)
            pipes: dict[Any, int] = {workers[slot].pipe: slot for slot in running}
            for pipe in wait(list(pipes), 0 if ended or not (waiting or running) else 1):
                job = running.pop(pipes[pipe])
                worker = workers[pipes[pipe]]
                try:
                    answer = worker.pipe.recv()
                except (EOFError, ConnectionError):
                    worker.process.join()
                    answer = f"its process died with status {worker.process.exitcode}; it may have run out of memory"
                if answer == _BUSY:
                    waiting.append(job)
                    retry_at[job.name] = time.monotonic() + 1
                    continue
                if answer:  # a CUDA fault would fail every later job of this process
                    worker.process.kill()
                    worker.process.join()
                unfinished.discard(job.name)
                failed.update([job.name] if answer else [])
                ended.append((job, answer))
    finally:
        _stop([worker.process for worker in workers.values()])
