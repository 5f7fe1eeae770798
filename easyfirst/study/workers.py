"""Running jobs on this machine's cores or GPUs. Only the workers touch a GPU, and no failure stops the rest."""

from __future__ import annotations

import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, Pipe, wait

import torch

from easyfirst.devices import cores, find_device, threads_each
from easyfirst.errors import log
from easyfirst.paths import SCRIPTS
from easyfirst.study.jobs import Job
from easyfirst.study.serving import Answer, order_for

GRACE_SECONDS = 60  # for a worker to save its checkpoint
WORKERS_ON_A_GPU = 4  # one of these small models leaves a GPU idle between launches


def worker_devices(device: str, count: int | None) -> list[str]:
    """Name each worker's device: one worker for each core, or a few for each GPU."""
    chosen = find_device(device)
    if chosen.type == "cpu":
        return ["cpu"] * (count or cores())
    gpus = [device] if chosen.index is not None else [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    count = count or max(len(gpus), min(cores(), WORKERS_ON_A_GPU * len(gpus)))
    return [gpus[i % len(gpus)] for i in range(count)]


class Worker:
    """A process of train.py, which starts with its first job."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.process: subprocess.Popen[bytes] | None = None
        self.connection: Connection
        self.job: Job | None = None

    def start(self, job: Job, threads: int, is_trial: bool) -> None:
        if not self.process:
            self.connection, theirs = Pipe()
            command = [sys.executable, str(SCRIPTS / "train.py"), "--worker", str(theirs.fileno())]
            interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # inherited, so Ctrl-C cannot break its imports
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[theirs.fileno()])
            signal.signal(signal.SIGINT, interrupt)
            theirs.close()
        self.job = job
        configs = [each.replace(device=self.device, threads=each.runtime.threads or threads) for each in job.configs]
        self.connection.send(order_for(configs, is_trial))

    def answer(self) -> Answer:
        assert self.process
        try:
            answer: Answer = self.connection.recv()
        except (EOFError, ConnectionError):
            status = self.process.wait()
            was_killed = status == -signal.SIGKILL  # which is how Linux ends a process that exhausts the memory
            answer = Answer(f"its process died with status {status}", "with fewer workers" if was_killed else "")
        if answer.problem:  # a CUDA fault would fail every later job of this process
            self.process.kill()
            self.process.communicate()
            self.process = None
        self.job = None
        return answer


class Pool:
    def __init__(self, devices: Sequence[str]) -> None:
        self.workers = [Worker(device) for device in devices]
        self.on_cpu = devices[0] == "cpu"
        self.threads = threads_each(len(devices)) if self.on_cpu else 1

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *exception: object) -> None:
        """Ask again every second: of two signals that come together, a library's thread can take both."""
        deadline = time.monotonic() + GRACE_SECONDS
        processes = [worker.process for worker in self.workers if worker.process]
        asked = 0.0
        while alive := [process for process in processes if process.poll() is None]:
            if time.monotonic() > asked + 1:
                asked = time.monotonic()
                for process in alive:
                    process.send_signal(signal.SIGTERM if asked < deadline else signal.SIGKILL)
            time.sleep(0.02)
        for process in processes:
            process.communicate()

    def _retire(self, worker: Worker, answer: Answer) -> bool:
        """Take a worker away after it found no room on its device, unless it is the last one there."""
        peers = sum(other.device == worker.device for other in self.workers) - 1
        if answer.retry != "with fewer workers" or not peers:
            return False
        self.workers.remove(worker)
        log(f"A run found no room ({answer.problem}). It starts again, with {peers} at a time on {worker.device}.")
        return True

    def run(
        self, jobs: Sequence[Job], tick: Callable[[Sequence[Job]], object] | None = None, is_trial: bool = False
    ) -> Iterator[tuple[Job, Answer]]:
        """Yield each job as it ends. `tick` is told of the running jobs about once a second."""
        waiting = dict.fromkeys(jobs, 0.0)  # with the time before which each must not start
        unfinished = set(jobs)
        failed = set[Job]()
        ended: list[tuple[Job, Answer]] = []
        while unfinished or ended:
            for job in [job for job in waiting if failed.intersection(job.after)]:
                del waiting[job]
                unfinished.remove(job)
                failed.add(job)
                ended.append((job, Answer("the run that it builds on failed")))
            ready = [job for job, at in waiting.items() if at < time.monotonic() and unfinished.isdisjoint(job.after)]
            for worker, job in zip([worker for worker in self.workers if not worker.job], ready, strict=False):
                del waiting[job]
                worker.start(job, self.threads, is_trial)
            running = {worker.connection: (worker, worker.job) for worker in self.workers if worker.job}
            if tick:
                tick([job for _, job in running.values()])
            if ended:  # only now, so that the workers are busy while the caller scores
                yield ended.pop(0)

            for connection in wait(list(running), 0 if ended or not unfinished else 1):
                worker, job = running[connection]  # type: ignore[index]
                answer = worker.answer()
                if answer.retry == "later" or self._retire(worker, answer):
                    waiting[job] = time.monotonic() + 1
                else:
                    unfinished.remove(job)
                    failed.update([job] if answer.problem else [])
                    ended.append((job, answer))
