"""What a sweep's command line asks of its tables, and the configs of their rows that follow from it."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from easyfirst.config import Config
from easyfirst.config_files import (
    Layers,
    Values,
    checked,
    locate,
    read_layers,
    refuse_unused,
    refuse_unused_options,
    resolve,
    takes,
)
from easyfirst.errors import UserError
from easyfirst.keys import keys_of
from easyfirst.study import grids
from easyfirst.study.presets import used
from easyfirst.study.table_specs import RowSpec, TableSpec

CHANGED = "Settings changed on the command line: "


@dataclass
class Table:
    """A table whose lists have become rows."""

    name: str
    spec: TableSpec
    is_grid: bool


@dataclass
class Request:
    overrides: Values = field(default_factory=dict)  # for every row that does not set the same key
    axes: grids.Axes = field(default_factory=dict)
    demo: bool = False
    seeds: int | None = None
    split: str | None = None
    auto_precision: str = "auto"  # what precision=auto comes to, where the runs train on other machines

    def __post_init__(self) -> None:
        self.layers = functools.cache(lambda file: read_layers(locate(file)))
        if self.overrides.keys() & {"out", "splits"}:
            raise UserError("a sweep sets out= and splits= for each run. Use runs=DIR, --results DIR and --split.")

    def table(self, name: str, spec: TableSpec, axes: grids.Axes | None = None) -> Table:
        spec, is_grid = grids.expanded(spec, self.axes if axes is None else axes, name)
        if is_grid and self.split == "test":
            raise UserError(
                f"{name} is a grid of settings, which is scored on validation, so that no setting is chosen on test. "
                "Leave out --split test, and then score your choice alone."
            )
        return Table(name, spec, is_grid)

    def config(self, file: str, values: Values) -> Config:
        layers: Layers = self.layers(file)
        if self.demo and "data" not in layers.demo:
            raise UserError(f"{file} has no demo settings. Give it a bundled config as its `base`.")
        config = resolve(layers, values, self.demo)
        return config.replace(precision=self.auto_precision) if config.optimiser.precision == "auto" else config

    def base(self, table: Table) -> Config:
        return self.config(table.spec.config, table.spec.set | self.overrides)

    def own_values(self, table: Table, row: RowSpec) -> Values:
        """Return what makes a row what its name says: its presets, its `set`, and its own config's data and model."""
        files = (table.spec.config, row.config or table.spec.config)
        usual, own = (layers.values | (layers.demo if self.demo else {}) for layers in map(self.layers, files))
        values = {name: own[name] for name in ("data", "model") if name in own and own[name] != usual.get(name)}
        return values | used(row.use, table.name) | row.set

    def sizes(self, table: Table) -> list[int]:
        """Return the training sizes at which the rows are repeated, if any. 0 is the whole training set."""
        return (table.spec.demo_sizes if self.demo else []) or table.spec.sizes

    def configs(self, table: Table, row: RowSpec, values: Values) -> list[Config]:
        """Return the runs that are averaged for one seed. A table's size is its first subset, unless `values` say."""
        first_size = [{"subset": size} for size in self.sizes(table) if size] or [{}]
        keys = table.spec.set | self.overrides | self.own_values(table, row) | first_size[0] | values
        return [self.config(row.config or table.spec.config, keys | checked(each, table.name)) for each in row.average]

    def exceptions(self, table: Table, rows: Sequence[RowSpec]) -> dict[str, list[str]]:
        """List, for each key of the command line, the rows that it does not reach. Refuse a table's unused keys."""
        spec = table.spec
        models = {row.name: self.configs(table, row, {})[0].model.name for row in rows}
        for file in {spec.config, *(row.config for row in rows if row.config)}:
            refuse_unused_options(self.layers(file), set(models.values()), file)
        refuse_unused(spec.set, set(models.values()), table.name)
        found: dict[str, list[str]] = {name: [] for name in self.overrides}
        for row in rows:
            own = self.own_values(table, row) | {key: None for each in row.average for key in checked(each, table.name)}
            if row in spec.rows:
                refuse_unused(own, [models[row.name]], f"{table.name}, row {row.name}")
            own |= {"subset": None} if self.sizes(table) else {}
            for name, value in self.overrides.items():
                if own.get(name, value) != value or not takes(models[row.name], name):
                    found[name].append(row.name)
        return found


def describe_changes(overrides: Values, exceptions: Mapping[str, Sequence[str]], trained: Sequence[str]) -> str:
    """Say which keys the command line changed, and in which of the `trained` rows it did not."""
    parts = []
    for name, value in overrides.items():
        others = [row for row in exceptions[name] if row in trained]
        if name not in ("data", "norms", *keys_of("runtime")) and len(others) < len(trained):
            shown = Path(value).name if name in ("start_from", "word_vectors") else value
            parts.append(f"{name}={shown}" + (f" (not in {'; '.join(others)})" if others else ""))
    return f"{CHANGED}{', '.join(parts)}." if parts else ""
