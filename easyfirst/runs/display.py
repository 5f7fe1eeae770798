"""What train.py shows while it trains: a progress bar on a terminal, and otherwise a line for each epoch."""

from __future__ import annotations

import time

from tqdm import tqdm

from easyfirst.errors import duration, log
from easyfirst.runs.monitor import Monitor

LONG = 24 * 3600
TIMED_STEPS = 5


class Display:
    def __init__(self, monitor: Monitor, quiet: bool) -> None:
        self.monitor = monitor
        self.quiet = quiet
        self.first_step = monitor.progress.step
        self.started = time.monotonic()
        if not quiet:
            log(f"Training {monitor.run.folder}{' on demo data' if monitor.training.examples.dataset.demo else ''}")
            setup = monitor.progress.log[0] | {"step": self.first_step}
            log(", ".join(f"{name} {round(value, 3)}" for name, value in setup.items()))
        steps = monitor.training.steps
        self.bar = tqdm(total=steps, initial=self.first_step, unit="step", disable=quiet or None, leave=False)

    def __enter__(self) -> Display:
        return self

    def __exit__(self, *exception: object) -> None:
        self.bar.close()

    def update(self) -> None:
        """Show the step that has just ended."""
        if self.quiet:
            return
        training = self.monitor.training
        progress = self.monitor.progress
        done = progress.step - self.first_step
        left = (time.monotonic() - self.started) / done * (training.steps - progress.step)
        if done == TIMED_STEPS and left > LONG and training.trained.device.type == "cpu":
            log(
                f"On this CPU the steps will take about {duration(left)}, unless early stopping ends them. Ctrl-C "
                "stops the run and loses nothing. A GPU, fewer epochs or a smaller width take less."
            )
        self.bar.update()
        if not self.monitor.log_due:
            return
        loss = next(entry["loss"] for entry in reversed(progress.log) if "loss" in entry)
        text = f"loss {loss:.3f}"
        if last := next((entry for entry in reversed(progress.log) if "val" in entry), None):
            text += "; val " + ", ".join(f"{name} {value:.1f}" for name, value in last["val"].items())
            text += f" at step {last['step']}" if last["step"] != progress.step else ""
        self.bar.set_postfix_str(text, refresh=False)
        epoch, step_in_epoch = divmod(progress.step, training.curriculum.steps_per_epoch)
        if self.bar.disable and not step_in_epoch:
            log(f"epoch {epoch}/{training.config.optimiser.epochs}: {text}; about {duration(left)} left")
