"""More epochs for a finished run. The longer run has a folder of its own, and the shorter one stays as it is."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from easyfirst import migrate, registry
from easyfirst.config import Config
from easyfirst.config_files import refuse_unused
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError
from easyfirst.io import read_json
from easyfirst.keys import keys_of
from easyfirst.runs.checkpoints import load_checkpoint, save_checkpoint
from easyfirst.runs.folder import Run
from easyfirst.runs.names import weight_settings


def extended(run: Run, overrides: Mapping[str, Any]) -> Config:
    """Return the config of a run's extension to the `epochs` among the overrides."""
    config = run.config()
    epochs = config.optimiser.epochs
    name = config.model.name
    if not run.trained.exists() or not run.last.exists():
        raise UserError(f"{run.folder} has no finished training to extend. Repeat its train.py command first.")
    if config.first_stage():
        raise UserError(
            f"{run.folder} has a second_stage. Repeat its command with a larger second_epochs, or for more training "
            f"before it with extends={epochs} epochs={2 * epochs}."
        )
    if registry.is_own(name) and overrides.get("model") != name:
        raise UserError(f"{run.folder} was trained with {name!r}. If you trust that code, name it with model=.")
    refuse_unused(overrides, [name], "on the command line")
    free = ("data", "epochs", *keys_of("runtime", "decoding"))
    fixed = [key for key in overrides if key not in free and overrides[key] != config.flat().get(key)]
    if fixed or "epochs" not in overrides:
        raise UserError(
            f"--extend takes a new total, such as epochs={2 * epochs}, and keeps the other settings. "
            f"To change {fixed[0] if fixed else 'those'}, train with start_from={run.folder}."
        )
    return config.replace(**{"out": "", "extends": [*config.optimiser.extends, epochs]} | dict(overrides))


def check_inputs(run: Run, longer: Config, dataset: Dataset) -> None:
    """Refuse to go on with other data or files than the run began with."""
    then = read_json(run.identity)
    now = weight_settings(longer, dataset)
    if any(then[name] != now[name] for name in migrate.comparable(then) & now.keys() - {"epochs", "extends"}):
        raise UserError(f"{run.folder} was trained on other data or files than are at those paths now.")


def carry_over(shorter: Run, longer: Run) -> None:
    """Give a run the other's checkpoints, so that it resumes from there. Patience starts again."""
    if not shorter.last.exists():
        raise UserError(f"{shorter.last} is gone, so that run cannot be extended. Train it again with --fresh.")
    last = load_checkpoint(shorter.last)
    last["progress"]["stale"] = 0
    save_checkpoint(longer.best, load_checkpoint(shorter.best))
    save_checkpoint(longer.last, last)
