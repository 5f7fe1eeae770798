"""Train one config, then decode and score it. A run that was stopped or killed goes on where it left off.

python train.py --config configs/flickr8k_concreteness.yaml seed=1
python train.py --config configs/activitynet_clearvid.yaml --demo
python train.py --extend runs/flickr8k/lstm-seed0-... epochs=40
"""

from __future__ import annotations

import argparse
import json
import math
import time
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from tqdm import tqdm

from easyfirst import cpu
from easyfirst.config import FLOOR, Config, describe_keys, load_config, own_keys, parse_overrides
from easyfirst.data import opening
from easyfirst.data.batches import Batch, prefetched
from easyfirst.data.dataset import Dataset
from easyfirst.data.text import tokenise
from easyfirst.devices import cuda_precision, hardware, set_determinism, set_precision
from easyfirst.errors import Stopped, UserError, held_signals, log, run_command
from easyfirst.flat.baselines.nearest import Nearest
from easyfirst.flat.curricula import add_noise, set_dropout
from easyfirst.flat.models import EMA
from easyfirst.io import locked, read_json, write_json
from easyfirst.metrics import Scorer
from easyfirst.metrics.validation import Validator
from easyfirst.runs import catalogue, decoding, idle, reuse, second_stages
from easyfirst.runs.boards import Board
from easyfirst.runs.checkpoints import load_checkpoint, save_checkpoint
from easyfirst.runs.curriculum import build_curriculum, noise_unit
from easyfirst.runs.extension import carry_over, extended
from easyfirst.runs.folder import Run
from easyfirst.runs.names import identity
from easyfirst.runs.samples import samples
from easyfirst.runs.scores import score_run, show_run
from easyfirst.runs.trained_model import TrainedModel
from easyfirst.runs.versions import provenance

LOG_STEPS = 50  # the losses stay on the device this long between readings


def learning_rate(config: Config, step: int, steps_per_epoch: int) -> float:
    progress = (step + 0.5) / (config.epochs * steps_per_epoch)
    if progress < config.warmup:
        return config.lr * progress / config.warmup
    if config.lr_schedule == "linear":
        return config.lr * (1 - progress) / (1 - config.warmup)
    if config.lr_schedule == "cosine":
        return config.lr * (1 + math.cos(math.pi * (progress - config.warmup) / (1 - config.warmup))) / 2
    if config.lr_schedule == "inverse_root":
        return config.lr * math.sqrt(config.warmup / progress)
    epoch = max(0, step // steps_per_epoch - config.lr_decay_delay)
    decays = epoch // config.lr_decay_epochs if config.lr_schedule == "step" else 0
    return config.lr * config.lr_decay**decays


def make_optimiser(model: nn.Module, config: Config) -> torch.optim.Optimizer:
    groups: dict[float, list[Tensor]] = {}
    for name, parameter in model.named_parameters():
        exempt = "bias" in name or name.endswith("norm.weight") or not parameter.dim()
        groups.setdefault(0.0 if exempt else config.weight_decay, []).append(parameter)
    settings = [{"params": parameters, "weight_decay": decay} for decay, parameters in groups.items()]
    return torch.optim.AdamW(settings, config.lr, (0.9, config.beta2), config.adam_eps, fused=True)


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


class Trainer:
    """The one training loop. It knows no model and no curriculum by name."""

    def __init__(self, config: Config, dataset: Dataset) -> None:
        self.config = config.own_stage()
        self.run = Run.of(config, dataset)
        self.progress = Progress()
        self.board: Board | None = None
        cpu.keep_freed_memory()
        self.learner = TrainedModel.create(config, dataset)
        self.model = self.learner.model
        self.device = self.learner.device
        self.backend = None if self.device.type == "cpu" else getattr(torch, self.device.type, None)  # torch.cuda
        features = self.learner.features(dataset)
        self.examples = self.learner.examples(features, dataset.training_items(config), training=True)
        self.val = self.learner.examples(features, dataset.validation_items())
        self.second_stage = second_stages.build_second_stage(self.learner, self.examples)
        if self.second_stage and config.dropout_ramp:
            set_dropout(self.model, config.dropout_max)
        config = self.config
        self.curriculum = build_curriculum(replace(self.learner, config=config), self.examples)
        self.noise_unit = noise_unit(config, self.examples)
        self.optimiser = make_optimiser(self.model, config)
        self.average = EMA(self.model, config.ema) if config.ema else None
        self.kept = replace(self.learner, model=self.average.model) if self.average else self.learner
        self.steps = config.epochs * self.curriculum.steps_per_epoch
        self.epoch = -1
        torch.manual_seed(config.seed + 1)  # whether a teacher had to be loaded must not change the dropout masks

    def batch(self, step: int) -> Batch:
        sentences, weights = self.curriculum.draw(step)
        return Batch(self.examples.scenes(sentences), *self.examples.text(sentences), torch.from_numpy(weights))

    def _follow_schedules(self, step: int) -> None:
        epoch = step // self.curriculum.steps_per_epoch
        if epoch != self.epoch and not self.second_stage:
            self.epoch = epoch
            self.model.set_epoch(epoch)
            rate = self.curriculum.dropout(step)
            if rate is not None:
                set_dropout(self.model, rate)
        self.model.set_noise(self.curriculum.noise(step) / self.noise_unit)
        for group in self.optimiser.param_groups:
            group["lr"] = learning_rate(self.config, step, self.curriculum.steps_per_epoch)

    def _arithmetic(self, bf16: bool) -> AbstractContextManager[None]:
        if self.device.type != "cpu":
            return cuda_precision(self.config.precision)
        return nullcontext() if bf16 else cpu.fast_products(self.config, self.device)

    def _likelihood_loss(self, step: int, batch: Batch, bf16: bool) -> Tensor:
        scenes, tokens, lengths, weights = batch
        with torch.autocast("cuda" if self.device.type == "cuda" else "cpu", torch.bfloat16, bf16):
            losses, auxiliary = self.model(scenes, tokens, lengths, weights > 0)  # (sentences, longest)
        weights = self.curriculum.reweigh(step, weights.to(self.device, non_blocking=True), losses)
        return (weights * losses).sum() + auxiliary  # Yu et al., Eq. 3; with equal weights, Eq. 2

    def update(self, step: int, batch: Batch) -> Tensor:
        """One optimiser step. Nothing in it waits for the device, unless a second stage has to draw captions."""
        config = self.config
        scenes = batch.scenes
        if not batch.weights.any():
            return torch.zeros((), device=self.device)
        self._follow_schedules(step)
        scenes["features"] = add_noise(scenes["features"], self.curriculum.noise(step))
        if "people" in scenes:
            scenes["people"] = add_noise(scenes["people"], self.curriculum.noise(step))

        bf16 = cpu.uses_bf16(config, self.device)
        with self._arithmetic(bf16):
            if self.second_stage:
                loss = self.second_stage.loss(batch, self.curriculum.draw(step).sentences)
                if self.second_stage.likelihood_weight:
                    loss = loss + self.second_stage.likelihood_weight * self._likelihood_loss(step, batch, bf16)
            else:
                loss = self._likelihood_loss(step, batch, bf16)
            self.optimiser.zero_grad()
            loss.backward()
        if config.clip_value:
            nn.utils.clip_grad_value_(self.model.parameters(), config.clip_value, foreach=self.device.type != "cpu")
        if config.clip_norm:
            nn.utils.clip_grad_norm_(self.model.parameters(), config.clip_norm, foreach=True)
        self.optimiser.step()
        if self.average:
            self.average.update(step)
        return loss.detach()

    def advance(self, until: int, signals: list[int]) -> None:
        """Train up to a step, or until a signal comes, then read the losses."""
        progress = self.progress
        losses = []
        self.model.train()
        ahead = 0 if self.device.type == "cpu" else 2
        for batch in prefetched(self.batch, range(progress.step, until), ahead):
            losses.append(self.update(progress.step, batch))
            progress.step += 1
            progress.sentences += len(batch[1])
            if signals:
                break
        values = torch.stack(losses).tolist()
        sound = [math.isfinite(value) for value in values]
        weight_sums = torch.stack([weight.detach().sum() for weight in self.model.parameters()])
        sound[-1] &= bool(weight_sums.isfinite().all())
        if not all(sound):
            step = progress.step - len(values) + sound.index(False) + 1
            raise UserError(
                f"the loss or weights became NaN or infinite at step {step}. {self.run.last} is the last "
                "good checkpoint. Try a lower lr, or standardise=true."
            )
        progress.unlogged += values

    def note(self, **entry: Any) -> None:
        self.progress.log.append({"step": self.progress.step, **entry})
        with self.run.log.open("a") as file:
            file.write(json.dumps(self.progress.log[-1]) + "\n")
        if self.board:
            self.board.add(self.progress.log[-1])

    def log_losses(self) -> None:
        progress = self.progress
        curriculum = self.curriculum
        last = self.progress.step - 1
        self.note(
            epoch=last // curriculum.steps_per_epoch,
            stage=1 if last < curriculum.switch else 2,
            share=curriculum.share(last),
            loss=float(np.mean(progress.unlogged)),
            sentences=progress.sentences,
            noise=curriculum.noise(last),
            dropout=curriculum.dropout(last),
            lr=learning_rate(self.config, last, curriculum.steps_per_epoch),
        )
        progress.unlogged = []
        curriculum.observe(progress.step, [entry["loss"] for entry in progress.log if "loss" in entry])

    def validate(self, validator: Validator) -> None:
        config = self.config
        progress = self.progress
        started = time.monotonic()
        epochs = progress.step / self.curriculum.steps_per_epoch
        self.kept.model.eval()
        described = self.kept.describe(self.val, beam=1)
        scores, counts = validator([tokenise(" ".join(sentences)) for sentences in described])
        self.note(sentences=progress.sentences, val=scores)
        if (epochs <= config.stage1 and not self.second_stage) or not progress.early:
            progress.early = counts.tolist()
        if progress.step > self.curriculum.switch or progress.step == self.steps:  # stage 1 cannot end a sentence
            score = scores[config.select_on if len(counts) > 1 else "bleu4"]  # one item's CIDEr is always 0
            counting = not config.patience_from_peak or epochs > config.peak
            progress.stale = 0 if score > progress.best_score else progress.stale + counting
            if score >= progress.best_score:
                progress.best_score = score
                progress.best_step = progress.step
                save_checkpoint(self.run.best, self.kept.checkpoint() | {"step": progress.step})
        progress.validation_seconds += time.monotonic() - started

    def save(self) -> None:
        state = {
            "progress": asdict(self.progress),
            "switch": self.curriculum.switch,
            "optimiser": self.optimiser.state_dict(),
            "average": self.average and self.average.model.state_dict(),
            "random": torch.get_rng_state(),
            "cuda_random": self.backend.get_rng_state(self.device) if self.backend else None,
        }
        save_checkpoint(self.run.last, self.learner.checkpoint() | state)

    def restore(self) -> None:
        saved = load_checkpoint(self.run.last)
        self.progress = Progress(**saved["progress"])
        self.curriculum.switch = saved["switch"]
        self.model.load_state_dict(saved["weights"])
        self.optimiser.load_state_dict(saved["optimiser"])
        if self.average:
            self.average.model.load_state_dict(saved["average"])
        torch.set_rng_state(saved["random"])
        if self.backend and saved["cuda_random"] is not None:
            self.backend.set_rng_state(saved["cuda_random"], self.device)

    def _continue_from(self, first: Run) -> None:
        """Weights that the first stage lacks, such as discriminators, stay as they start."""
        weights = load_checkpoint(first.best)["weights"]
        for model in (self.model, self.kept.model):
            model.load_state_dict(model.state_dict() | weights)
        so_far = read_json(first.trained)
        self.progress.first_stage_log = so_far["log"]
        self.progress.early = so_far["early"]
        self.progress.seconds = so_far["seconds"]
        self.progress.cpu_seconds = so_far.get("cpu_seconds", so_far["seconds"])

    def begin(self) -> None:
        """Go back to the last checkpoint and the log as it then was, or start both."""
        if self.run.last.exists():
            self.restore()
        elif first := self.learner.config.first_stage():
            self._continue_from(Run.of(first, self.examples.dataset))
        self.run.log.write_text("".join(json.dumps(entry) + "\n" for entry in self.progress.log))
        self.board = Board(self.run, self.progress.log) if self.config.tensorboard else None
        if not self.progress.log:
            words = self.examples.dataset.arrays["lengths"][self.examples.captions]
            cut = {}
            if self.model.reads_speech:
                spoken = self.examples.dataset.arrays["speech_lengths"][self.examples.captions]
                cut["events_with_speech_cut"] = int((spoken > self.config.speech_words).sum())
            if hasattr(self.model, "rows_read"):
                rows = np.diff(self.examples.dataset.starts["features"])[self.examples.items]
                cut["videos_cut"] = int((rows > self.model.rows_read).sum())
            self.note(
                items=len(self.examples.items),
                training_sentences=len(words),
                sentences_cut=int((words > self.config.max_words).sum()),
                vocabulary=len(self.learner.vocabulary),
                parameters=sum(weight.numel() for weight in self.model.parameters()),
                stage1_steps=self.curriculum.switch,
                **cut,
                **self.curriculum.describe(),
            )
            self.save()

    def fit(self, quiet: bool = False) -> None:
        self.begin()
        config = self.config
        progress = self.progress
        dataset = self.examples.dataset
        if cpu.notice(config, self.device):
            log(cpu.notice(config, self.device))
        if not quiet:
            setup = progress.log[0] | {"step": progress.step}
            log(", ".join(f"{name} {round(value, 3)}" for name, value in setup.items()))
        validator = Validator([[tokenise(text) for text in dataset.references(item)] for item in self.val.items])
        every = config.validate_steps or self.curriculum.steps_per_epoch

        saved = clock = time.monotonic()
        cpu_before = time.process_time() - progress.cpu_seconds
        bar = tqdm(total=self.steps, initial=progress.step, unit="step", disable=quiet or None, leave=False)
        with bar, held_signals() as signals:
            while progress.step < self.steps and not 0 < config.patience <= progress.stale:
                periods = (LOG_STEPS, self.curriculum.steps_per_epoch, every)
                until = min(self.steps, *((progress.step // n + 1) * n for n in periods))
                self.advance(until, signals)
                if progress.step == until:
                    self.log_losses()
                    if until % every == 0 or until == self.steps:
                        self.validate(validator)
                    bar.set_postfix(progress.log[-1].get("val") or {"loss": progress.log[-1]["loss"]}, refresh=False)
                bar.update(progress.step - bar.n)
                progress.seconds = progress.seconds + time.monotonic() - clock
                progress.cpu_seconds = time.process_time() - cpu_before
                clock = time.monotonic()
                if signals or clock - saved >= config.checkpoint_seconds:
                    self.save()
                    saved = time.monotonic()
                if signals:
                    raise Stopped(signals[0])
            self.save()
            if self.board:
                self.board.close()
            summary = {name: value for name, value in asdict(progress).items() if name not in ("unlogged", "stale")}
            machine = hardware(self.device) + cpu.describe(config, self.device)
            write_json(self.run.trained, summary | provenance() | {"hardware": machine}, None)


def memorise(config: Config, dataset: Dataset) -> None:
    """What the floor does in place of training. It leaves the same files, as a run of no steps."""
    started = time.monotonic()
    run = Run.of(config, dataset)
    learner = TrainedModel.create(config, dataset)
    assert isinstance(learner.model, Nearest)
    examples = learner.examples(learner.features(dataset), dataset.training_items(config), training=True)
    learner.model.fit(
        map(examples.scenes, examples.blocks(examples.distinct_scenes)),
        torch.from_numpy(examples.tokens),
        torch.from_numpy(examples.lengths),
        torch.from_numpy(np.diff(examples.distinct_scenes, append=len(examples.lengths))),
    )
    save_checkpoint(run.best, learner.checkpoint() | {"step": 0})
    setup = {"step": 0, "items": len(examples.items), "training_sentences": len(examples.lengths), "parameters": 0}
    run.log.write_text(json.dumps(setup) + "\n")
    summary = {"step": 0, "best_step": 0, "sentences": 0, "seconds": time.monotonic() - started, "log": [setup]}
    write_json(run.trained, summary | provenance() | {"hardware": hardware(learner.device)}, None)


def train(config: Config, wait: bool = True, quiet: bool = False, shorter: Run | None = None) -> Run:
    """Do whatever a run still lacks, its teacher or first stage first, up to its predictions.

    If another process is at work on the run, wait for it, or without `wait` raise BlockingIOError.
    `shorter` is the run that this one extends, if that is not under `runs`.
    """
    config = config.floor() if config.model == FLOOR else config
    dataset = Dataset(config.data)
    catalogue.check(config, dataset)
    run = Run.of(config, dataset)
    if config.threads:
        torch.set_num_threads(config.threads)
    set_precision("float32")
    set_determinism(config.deterministic)
    with locked(run.lock, wait):
        run.claim(config, dataset)
        if not run.trained.exists():
            dataset.verify()
        if config.model == FLOOR and not run.trained.exists():
            memorise(config, dataset)
        if not run.trained.exists():
            earlier = config.prerequisite()
            if earlier and not Run.of(earlier, dataset).trained.exists():
                train(earlier, wait, quiet)
            before = config.shorter()
            if before and not run.last.exists():
                carry_over(shorter or train(before, wait, quiet), run)
            if not quiet:
                log(f"Training {run.folder}{' on demo data' if dataset.demo else ''}")
            Trainer(config, dataset).fit(quiet)
        if config.tensorboard and not run.board.exists():
            Board(run, read_json(run.trained)["log"]).close()
        if not run.samples.exists():
            learner = replace(TrainedModel.load(run, config.device), config=config)
            write_json(run.samples, samples(learner, dataset), None)
        decoding.decode(run, dataset, dataset.existing(config.splits), config.device)
    return run


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, epilog=describe_keys(), formatter_class=formatter)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--config", help="a YAML file, or the name of a bundled one")
    what.add_argument("--extend", type=Run, metavar="RUN", help="train a finished run on, to the total in epochs=")
    parser.add_argument("--demo", action="store_true", help="use the config's small settings, on generated data")
    parser.add_argument("--fresh", action="store_true", help="set aside what the run and its teacher have made")
    parser.add_argument("overrides", nargs="*", metavar="key=value")
    args = parser.parse_intermixed_args()
    overrides = parse_overrides(args.overrides)
    if args.extend and args.fresh:
        parser.error("--fresh would train the shorter run again, so it does not go with --extend")
    config = extended(args.extend, overrides) if args.extend else load_config(args.config, overrides, args.demo)
    dataset = opening.open_data(config.data, args.demo)
    catalogue.check(config.floor() if config.model == FLOOR else config, dataset)
    if args.extend and read_json(args.extend.folder / "identity.json") != identity(config.shorter() or config, dataset):
        raise UserError(f"{args.extend.folder} was trained on other data or files than are at those paths now.")
    given = [*(own_keys(args.config) if args.config else ()), *overrides]
    for notice in idle.idle_notices([(config, dataset)], given):
        log(notice)
    if config.extends and config.lr_schedule in ("linear", "cosine"):
        log(f"The learning rate had fallen to 0. It goes back up to that of a {config.epochs}-epoch run at this step.")
    if args.fresh:
        reuse.start_afresh([(config, dataset)])
    reuse.say_if_stale([(config, dataset)])
    if config.model == FLOOR:
        log("model=nearest trains nothing, so the seed and the keys of models, training and curricula have no effect.")
    elif not dataset.existing(["val"]):
        log(f"{config.data} has no validation split, so the checkpoint is chosen on the training items.")
    try:
        run = train(config, wait=False, shorter=args.extend)
    except BlockingIOError:
        log("Another process is at work on this run or its teacher. Waiting for it.")
        run = train(config, shorter=args.extend)
    splits = dataset.existing(config.splits)
    if splits:
        with Scorer() as scorer:
            print(show_run(score_run(run, dataset, splits, scorer), splits, dataset.demo))
    print(f"run: {run.folder}")


if __name__ == "__main__":
    run_command(main)
