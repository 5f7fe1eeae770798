"""More epochs for a finished run. The longer run has a folder of its own, and the shorter one stays as it is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from easyfirst.config import PLACES, Config, checked
from easyfirst.errors import UserError
from easyfirst.io import write_json
from easyfirst.runs.checkpoints import load_checkpoint, save_checkpoint
from easyfirst.runs.folder import Run


def extended(run: Run, overrides: Mapping[str, Any]) -> Config:
    """The config of a run's extension to the `epochs` among the overrides."""
    config = run.config()
    if not run.trained.exists() or not run.last.exists():
        raise UserError(f"{run.folder} has no finished training to extend. Repeat its train.py command first.")
    if config.first_stage():
        raise UserError(
            f"{run.folder} is a second stage. Repeat its command with a larger second_epochs, or for a longer first "
            f"stage with extends={config.epochs} epochs={2 * config.epochs}."
        )
    if ":" in config.model and overrides.get("model") != config.model:
        raise UserError(f"{run.folder} was trained with {config.model!r}. If you trust that code, name it with model=.")
    others = [
        name for name in overrides if name not in (*PLACES, "epochs") and overrides[name] != config.plain().get(name)
    ]
    if others or "epochs" not in overrides:
        raise UserError(
            f"--extend takes a new total, such as epochs={2 * config.epochs}, and keeps the other settings. "
            f"To change {others[0] if others else 'those'}, train with start_from={run.folder}."
        )
    longer = {"out": "", "extends": [*config.extends, config.epochs]} | dict(overrides)
    return Config.of(checked(config.plain() | longer, run.folder))


def carry_over(shorter: Run, longer: Run) -> None:
    """Give a run the other's checkpoints, so that it resumes from there. Patience starts again."""
    if not shorter.last.exists():
        raise UserError(f"{shorter.last} is gone, so that run cannot be extended. Train it again with --fresh.")
    last = load_checkpoint(shorter.last)
    last["progress"]["stale"] = 0
    save_checkpoint(longer.best, load_checkpoint(shorter.best))
    if shorter.made_by():
        write_json(longer.code, shorter.made_by())
    save_checkpoint(longer.last, last)
