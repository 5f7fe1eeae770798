"""Opening a config's dataset, or saying how to get it."""

from __future__ import annotations

from pathlib import Path

from easyfirst.config import Config
from easyfirst.data import demo, sources
from easyfirst.data.dataset import Dataset, is_prepared
from easyfirst.errors import UserError


def open_data(config: Config, is_demo: bool) -> Dataset:
    """The config's dataset. Demo data are made on first use; for others, the error says how to get them."""
    if not config.data:
        raise UserError("the config names no dataset. Add data=DIR.")
    if is_demo and Path(config.data).parent == demo.FOLDER:
        demo.prepare(demo.FOLDER)
    if not is_prepared(Path(config.data)):
        lines = [f"there is no prepared dataset at {config.data}.", sources.how_to_get(config.data)]
        raise UserError("\n".join([*lines, "  Or add --demo to try the command on generated data."]))
    return Dataset(config.data)
