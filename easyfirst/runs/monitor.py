"""What happens between training steps: logging, validation, the choice of weights, and saving and resuming."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from easyfirst import cpu
from easyfirst.config import Config
from easyfirst.data.batches import Batch, Examples
from easyfirst.data.text import tokenise
from easyfirst.devices import hardware
from easyfirst.errors import UserError
from easyfirst.flat.curricula import Composed
from easyfirst.flat.models import EMA
from easyfirst.io import read_json, write_json, write_text
from easyfirst.metrics.validation import Validator
from easyfirst.runs.boards import Board
from easyfirst.runs.checkpoints import load_checkpoint, save_checkpoint, weights_digest
from easyfirst.runs.difficulties import Ease, unscored
from easyfirst.runs.folder import Run
from easyfirst.runs.samples import samples
from easyfirst.runs.splits import splits_of
from easyfirst.runs.trained_model import TrainedModel
from easyfirst.runs.versions import provenance

LOG_STEPS = 50  # the losses stay on the device this long between readings


@dataclass
class Training:
    """All that the training loop works with."""

    config: Config  # of this stage: see Config.own_stage
    trained: TrainedModel
    examples: Examples
    ease: Ease | None  # what the curriculum's difficulty measured
    curriculum: Composed
    loss_function: Callable[[Batch, int], Tensor]  # of a batch, at a step
    optimiser: torch.optim.Optimizer
    ema: EMA | None

    @property
    def steps(self) -> int:
        return self.config.optimiser.epochs * self.curriculum.steps_per_epoch


@dataclass
class Progress:
    """What the last checkpoint holds besides weights, moments and random states."""

    step: int = 0
    sentences: int = 0
    best_score: float = -math.inf
    best_step: int = 0
    stale: int = 0  # validations since the best one
    seconds: float = 0.0
    validation_seconds: float = 0.0
    unlogged: list[float] = field(default_factory=list)  # the losses since the last line of the log
    log: list[dict[str, Any]] = field(default_factory=list)
    early: list[list[int]] = field(default_factory=list)  # BLEU's counts at the last validation within stage 1's steps
    cpu_seconds: float = 0.0  # of all threads. Unlike `seconds`, other work on the machine hardly changes it.
    first_stage_log: list[dict[str, Any]] = field(default_factory=list)


def _describe_setup(training: Training) -> dict[str, float]:
    """Count what the run trains on, and what its limits leave out."""
    examples = training.examples
    dataset = examples.dataset
    model = training.trained.model
    words = dataset.arrays["lengths"][examples.captions[examples.sources]]
    setup: dict[str, float] = {
        "items": len(examples.items),
        "training_sentences": len(words),
        "sentences_cut": int((words > training.trained.max_words).sum()),
        "vocabulary": len(training.trained.vocabulary),
        "parameters": sum(weight.numel() for weight in model.parameters()),
        "stage1_steps": training.curriculum.switch,
    }
    if training.ease:
        setup["unscored"] = unscored(training.ease, training.trained)
    if training.ease and training.config.curriculum.difficulty == "agreement":
        setup |= {} if training.config.curriculum.easy_share else {"estimated_share": training.ease.share}
    if examples.paragraphs:
        setup["events_left_out"] = int(np.diff(dataset.starts["lengths"])[examples.items].sum()) - len(words)
    if model.reads_speech and (limit := training.config.data.speech_words):
        setup["events_with_speech_cut"] = int((dataset.arrays["speech_lengths"][examples.captions] > limit).sum())
    return setup | training.curriculum.describe()


class Monitor:
    """Making one takes the run up from its last checkpoint, if it has one."""

    def __init__(self, training: Training, run: Run) -> None:
        self.training = training
        self.run = run
        self.progress = Progress()
        self.losses: list[Tensor] = []  # still on the device
        trained = training.trained
        dataset = training.examples.dataset
        self.kept = replace(trained, model=training.ema.model) if training.ema else trained  # validated and saved
        self.backend = None if trained.device.type == "cpu" else getattr(torch, trained.device.type)  # torch.cuda
        self.val = trained.examples(dataset, splits_of(trained.config, dataset).choosing)
        self.validator = Validator([[tokenise(text) for text in dataset.references(item)] for item in self.val.items])
        first_stage = trained.config.first_stage()
        self.first_stage = first_stage and Run.of(first_stage, dataset)

        if run.last.exists():
            self._restore()
        elif self.first_stage:
            self._continue_from(self.first_stage)
        self.saved_at = self.clock = time.monotonic()
        self.cpu_start = time.process_time() - self.progress.cpu_seconds
        write_text(run.log, "".join(json.dumps(entry) + "\n" for entry in self.progress.log))
        self.board = Board(run, self.progress.log) if trained.config.runtime.tensorboard else None
        if not self.progress.log:
            self._write(**_describe_setup(training))
            self.save()

    def _restore(self) -> None:
        training = self.training
        saved = load_checkpoint(self.run.last)
        self.progress = Progress(**saved["progress"])
        training.curriculum.switch = saved["switch"]
        training.trained.model.load_state_dict(saved["weights"])
        training.optimiser.load_state_dict(saved["optimiser"])
        if training.ema:
            training.ema.model.load_state_dict(saved["average"])
        torch.set_rng_state(saved["random"])
        if self.backend and saved["cuda_random"] is not None:
            self.backend.set_rng_state(saved["cuda_random"], training.trained.device)

    def _continue_from(self, first: Run) -> None:
        """Load the first stage's best weights. Those that it lacks, such as discriminators, stay as they start."""
        weights = load_checkpoint(first.best)["weights"]
        for model in (self.training.trained.model, self.kept.model):
            model.load_state_dict(model.state_dict() | weights)
        so_far = read_json(first.trained)
        self.progress.first_stage_log = so_far["log"]
        self.progress.early = so_far["early"]
        self.progress.seconds = so_far["seconds"]
        self.progress.cpu_seconds = so_far.get("cpu_seconds", so_far["seconds"])

    def _write(self, **entry: Any) -> None:
        self.progress.log.append({"step": self.progress.step, **entry})
        with self.run.log.open("a") as file:
            file.write(json.dumps(self.progress.log[-1]) + "\n")
        if self.board:
            self.board.add(self.progress.log[-1])

    def _read_losses(self) -> None:
        """Fetch the losses from the device, and stop if training has diverged."""
        if not self.losses:
            return
        values = torch.stack(self.losses).tolist()
        self.losses = []
        finite = [math.isfinite(value) for value in values]
        weight_sums = torch.stack([weight.detach().sum() for weight in self.training.trained.model.parameters()])
        finite[-1] &= bool(weight_sums.isfinite().all())
        if not all(finite):
            step = self.progress.step - len(values) + finite.index(False) + 1
            raise UserError(
                f"the loss or weights became NaN or infinite at step {step}. {self.run.last} is the last "
                "good checkpoint. Try a lower lr, or standardise=true."
            )
        self.progress.unlogged += values

    def count(self, batch: Batch, loss: Tensor) -> None:
        self.losses.append(loss)
        self.progress.step += 1
        self.progress.sentences += len(batch.sentences)

    @property
    def validation_due(self) -> bool:
        every = self.training.config.optimiser.validate_steps or self.training.curriculum.steps_per_epoch
        return self.progress.step % every == 0 or self.progress.step == self.training.steps

    @property
    def log_due(self) -> bool:
        periods = (LOG_STEPS, self.training.curriculum.steps_per_epoch)
        return self.validation_due or any(self.progress.step % period == 0 for period in periods)

    @property
    def save_due(self) -> bool:
        return time.monotonic() - self.saved_at >= self.training.config.runtime.checkpoint_seconds

    @property
    def out_of_patience(self) -> bool:
        return 0 < self.training.config.optimiser.patience <= self.progress.stale

    def log_losses(self) -> None:
        """Write the mean loss since the last line, and tell the curriculum, whose stage 1 may end on a plateau."""
        self._read_losses()
        progress = self.progress
        curriculum = self.training.curriculum
        last = progress.step - 1
        self._write(
            epoch=last // curriculum.steps_per_epoch,
            stage=1 if last < curriculum.switch else 2,
            share=curriculum.share(last),
            loss=float(np.mean(progress.unlogged)),
            sentences=progress.sentences,
            noise=curriculum.noise(last),
            dropout=curriculum.dropout(last),
            lr=self.training.optimiser.param_groups[0]["lr"],
        )
        progress.unlogged = []
        curriculum.observe(progress.step, [entry["loss"] for entry in progress.log if "loss" in entry])

    def validate(self) -> None:
        """Decode the validation items greedily, and keep the weights if they score best so far."""
        config = self.training.config
        curriculum = self.training.curriculum
        progress = self.progress
        started = time.monotonic()
        epochs = progress.step / curriculum.steps_per_epoch
        self.kept.model.eval()
        described = self.kept.generate(self.val, beam=1, max_length=self.kept.max_length)
        self.training.trained.model.train()
        scores, counts = self.validator([tokenise(" ".join(sentences)) for sentences in described])
        self._write(sentences=progress.sentences, val=scores)
        if (epochs <= config.stage1 and not self.first_stage) or not progress.early:
            progress.early = counts.tolist()
        # Stage 1 may give the end token no weight, so its checkpoints are never selected.
        if progress.step > curriculum.switch or progress.step == self.training.steps:
            score = scores[config.optimiser.select_on if len(counts) > 1 else "bleu4"]  # one item's CIDEr is always 0
            counting = not config.optimiser.patience_from_peak or epochs > config.peak
            progress.stale = 0 if score > progress.best_score else progress.stale + counting
            if score >= progress.best_score:
                progress.best_score = score
                progress.best_step = progress.step
                save_checkpoint(self.run.best, self.kept.checkpoint() | {"step": progress.step})
        progress.validation_seconds += time.monotonic() - started

    def save(self) -> None:
        self._read_losses()
        training = self.training
        self.progress.seconds += time.monotonic() - self.clock
        self.progress.cpu_seconds = time.process_time() - self.cpu_start
        self.clock = time.monotonic()
        state = {
            "progress": asdict(self.progress),
            "switch": training.curriculum.switch,
            "optimiser": training.optimiser.state_dict(),
            "average": training.ema and training.ema.model.state_dict(),
            "random": torch.get_rng_state(),
            "cuda_random": self.backend.get_rng_state(training.trained.device) if self.backend else None,
        }
        save_checkpoint(self.run.last, training.trained.checkpoint() | state)
        self.saved_at = time.monotonic()

    def finish(self) -> None:
        """Save, write the report's samples from the best weights, and mark the run as trained."""
        training = self.training
        self.save()
        if self.board:
            self.board.close()
        if self.first_stage:
            write_json(self.run.samples, read_json(self.first_stage.samples), None)
        else:
            self.kept.model.eval().load_state_dict(load_checkpoint(self.run.best)["weights"])
            write_json(
                self.run.samples, samples(self.kept, training.examples, training.curriculum, training.ease), None
            )
        summary = {name: value for name, value in asdict(self.progress).items() if name not in ("unlogged", "stale")}
        mark_trained(self.run, self.kept, summary)


def mark_trained(run: Run, trained: TrainedModel, summary: dict[str, Any]) -> None:
    library = ", products: oneDNN" if cpu.uses_onednn(trained.config, trained.device) else ""
    facts = {"hardware": hardware(trained.device) + library, "precision": trained.config.optimiser.precision}
    facts["weights"] = weights_digest(load_checkpoint(run.best)["weights"])
    write_json(run.trained, summary | provenance() | facts, None)
