"""Doing whatever a run still lacks, under its lock: the runs that it builds on, its training, its predictions."""

from __future__ import annotations

import json
import time
from collections.abc import Callable

import numpy as np
import torch

from easyfirst import cpu, devices, registry
from easyfirst.config import Config
from easyfirst.data.dataset import Dataset
from easyfirst.io import locked, read_json, write_json, write_text
from easyfirst.runs import code, extension
from easyfirst.runs.boards import Board
from easyfirst.runs.building import build_model
from easyfirst.runs.checkpoints import save_checkpoint
from easyfirst.runs.checks import check
from easyfirst.runs.decoding import decode
from easyfirst.runs.folder import Run
from easyfirst.runs.monitor import mark_trained
from easyfirst.runs.reuse import prerequisites
from easyfirst.runs.splits import splits_of

Train = Callable[[Config, Dataset, Run], None]  # train.py's


def set_up(config: Config) -> Config:
    """Set this process's threads and determinism, and return the config with the precision that it really uses."""
    if config.runtime.threads:
        torch.set_num_threads(config.runtime.threads)
    devices.set_determinism(config.runtime.deterministic)
    cpu.keep_freed_memory()
    return config.replace(precision=devices.arithmetic(config.optimiser.precision, config.runtime.device))


def check_hardware(config: Config) -> None:
    device = devices.find_device(config.runtime.device)
    devices.check_precision(config.optimiser.precision, device)
    if device.type == "cpu":
        cpu.check(config)


def _fit(config: Config, dataset: Dataset, run: Run) -> None:
    """Give the training set to a model that takes no steps. It leaves the same files as one that does."""
    started = time.monotonic()
    trained = build_model(config, dataset)
    examples = trained.training_examples(dataset)
    captions_per_scene = np.diff(examples.distinct_scenes, append=len(examples.lengths))
    trained.model.fit(  # type: ignore[operator]
        map(examples.scenes, examples.blocks(examples.distinct_scenes)),
        *map(torch.from_numpy, (examples.tokens, examples.lengths, captions_per_scene)),
    )
    save_checkpoint(run.best, trained.checkpoint() | {"step": 0})
    setup = {"step": 0, "items": len(examples.items), "training_sentences": len(examples.lengths), "parameters": 0}
    write_text(run.log, json.dumps(setup) + "\n")
    write_json(run.samples, {})
    seconds = time.monotonic() - started
    mark_trained(run, trained, {"step": 0, "best_step": 0, "sentences": 0, "seconds": seconds, "log": [setup]})


def _record_code(config: Config, run: Run, earlier: list[Run]) -> None:
    """Record today's code. A run that builds on what other code made inherits that difference."""
    record = code.training(config)
    for each in earlier:
        theirs = each.made_by() or {}
        record |= {name: theirs.get(name, "") for name in code.changed(theirs, config)}
    write_json(run.code, record)


def _trained(config: Config, dataset: Dataset, train: Train, wait: bool) -> Run:
    run = Run.of(config, dataset)
    return run if run.trained.exists() else complete(config, train, wait)


def complete(config: Config, train: Train, wait: bool = True, shorter: Run | None = None) -> Run:
    """Bring a run up to its predictions.

    If another process is at work on the run, wait for it, or without `wait` raise BlockingIOError.
    `shorter` is the run that this one extends, if that is not under `runs`.
    """
    dataset = Dataset(config.data.folder)
    check(config, dataset)
    config = set_up(config)
    run = Run.of(config, dataset)
    with locked(run.lock, wait):
        run.claim(config, dataset)
        if not run.trained.exists():
            check_hardware(config)
            dataset.verify()
            earlier = [
                shorter if shorter and each == config.shorter() else _trained(each, dataset, train, wait)
                for each in prerequisites(config)
                if not (run.has_begun and each == config.shorter())
            ]
            if run.has_begun:  # with --reuse, two versions of some files will have trained it
                write_json(run.code, (run.made_by() or {}) | dict.fromkeys(code.changed(run.made_by(), config), ""))
            else:
                _record_code(config, run, earlier)
                if config.shorter():
                    extension.carry_over(earlier[-1], run)
            (train if registry.model_class(config.model.name).learns else _fit)(config, dataset, run)
        if config.runtime.tensorboard and not run.board.exists():
            Board(run, read_json(run.trained)["log"]).close()
        decode(run, config, dataset, splits_of(config, dataset).existing(config.runtime.splits))
    return run
