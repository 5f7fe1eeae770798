"""train.py's side of a sweep: a worker that does the jobs that it is sent, and a task of a Slurm array."""

from __future__ import annotations

import contextlib
import io
import os
import re
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from functools import partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal, NamedTuple, NoReturn

import torch
from tqdm import tqdm

from easyfirst.config import Config
from easyfirst.data.dataset import Dataset
from easyfirst.devices import threads_each
from easyfirst.errors import Stopped, UserError, is_out_of_memory, log
from easyfirst.io import read_json
from easyfirst.runs import code, lifecycle

Steps = Callable[[Config, Dataset], Iterator[tuple[Any, torch.Tensor]]]  # train.py's steps, of a new model
TRIAL_STEPS = 6
TRIAL_SECONDS = 2


class Order(NamedTuple):
    configs: list[Config]
    code: code.Code  # as the sweep found it
    is_trial: bool


class Answer(NamedTuple):
    problem: str = ""
    retry: Literal["", "later", "with fewer workers"] = ""
    notices: str = ""
    step_seconds: float = 0.0  # of a trial


def order_for(configs: list[Config], is_trial: bool = False) -> Order:
    return Order(configs, code.training(configs[0]) | code.after_training(configs[0]), is_trial)


def _time_a_step(config: Config, steps: Steps) -> float:
    """Return the median time of a few steps. The first, which builds the model, is left out."""
    config = lifecycle.set_up(config)
    lifecycle.check_hardware(config)
    ends = []
    for _, loss in steps(config, Dataset(config.data.folder)):
        loss.item()  # wait for the device
        ends.append(time.monotonic())
        if len(ends) > TRIAL_STEPS or (len(ends) > 1 and ends[-1] - ends[0] > TRIAL_SECONDS):
            break
    return float(torch.tensor(ends, dtype=torch.float64).diff().median()) if len(ends) > 1 else 0.0


def carry_out(order: Order, train: lifecycle.Train, steps: Steps) -> Answer:
    try:
        if edited := code.changed(order.code, order.configs[0]):
            raise UserError(f"{edited[0]} was edited after the sweep began. Run the sweep again.")
        if order.is_trial:
            return Answer(step_seconds=_time_a_step(order.configs[0], steps))
        for config in order.configs:
            lifecycle.complete(config, train, wait=False)
        return Answer()
    except BlockingIOError:  # another sweep is at work on the run
        return Answer(retry="later")
    except (UserError, OSError) as error:
        return Answer(str(error))
    except Exception as error:
        if is_out_of_memory(error) or re.search("busy or unavailable", str(error)):  # the second: a GPU for one process
            return Answer(str(error).partition("\n")[0] or "there is not enough memory", "with fewer workers")
        traceback.print_exc()
        return Answer(f"{type(error).__name__}: {error}")


def _stop_with_the_sweep() -> None:
    """Save and stop when standard input ends, as it does however the sweep dies."""

    def watch() -> None:
        os.read(0, 1)
        os.kill(os.getpid(), signal.SIGTERM)

    # A signal that another thread takes does not wake the main one, so the watcher takes none.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    threading.Thread(target=watch, daemon=True).start()
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def serve(socket: int, train: Callable[..., None], steps: Steps) -> NoReturn:
    """Answer each order that comes on a socket."""
    connection = Connection(socket)
    with contextlib.suppress(Stopped, EOFError, ConnectionError):
        tqdm.set_lock(threading.RLock())  # its default is a semaphore, which leaving at once would leak
        _stop_with_the_sweep()
        while True:
            if connection.poll(0.2):
                with contextlib.redirect_stderr(io.StringIO()) as notices:
                    answer = carry_out(connection.recv(), partial(train, quiet=True), steps)
                torch.cuda.empty_cache()  # for the other workers; without a CUDA context it does nothing
                connection.send(answer._replace(notices=notices.getvalue()))
    os._exit(0)  # everything is on disk, and a second signal must not interrupt the interpreter's clean-up


def run_task(file: Path, train: lifecycle.Train) -> int:
    """Do one task of a Slurm array. It never waits for a lock, as it would hold its GPU meanwhile."""
    status = 0
    for job in read_json(file)[int(os.environ["SLURM_ARRAY_TASK_ID"])]:
        threads = min(int(os.environ.get("SLURM_CPUS_PER_TASK", 1)), threads_each(1))
        configs = [Config.from_flat(values | {"threads": values["threads"] or threads}) for values in job["configs"]]
        answer = carry_out(Order(configs, job["code"], is_trial=False), train, lambda config, dataset: iter(()))
        if answer.problem or answer.retry:
            log(f"error: {answer.problem or 'another job is at work on this run. Submit the sweep again later.'}")
            status = 1
    return status
