"""The cost of each of the papers' tables on one core of this machine, without their data.

python benchmarks/costs.py

It is a sweep's own estimate, on generated features of the papers' shapes, scaled to each dataset's size.
"""

from __future__ import annotations

import functools
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent))

import torch
import workloads

from easyfirst.config import FLOOR, Config
from easyfirst.data.dataset import Dataset
from easyfirst.devices import hardware
from easyfirst.study import costs, table_specs
from easyfirst.study.plans import Request
from train import Trainer

SEEDS = 3
ITEMS = {"coco": (113_287, 5000, 5000), "yoga": (14_127, 2246, 2332), "activitynet": (10_009, 2460, 2457)}
ITEMS["youcook2"] = (1333, 457, 457)
EVENTS = 7.7 / 3.65  # of a YouCook2 video over an ActivityNet one, whose shapes stand in for it


def runs_of(name: str) -> set[Config]:
    """One seed's, with their teachers."""
    spec = table_specs.load(name)
    found = set()
    for row in (row for row in spec["rows"] if not row.get("quoted")):
        for size in [size for size in spec.get("sizes", [0]) if size or not row.get("subsets_only")]:
            found |= set(Request({}).configs(spec, row, {"subset": size, "splits": [spec["split"]]}))
    plain = {replace(config, splits=()) for config in found}
    return found | {teacher for config in found if (teacher := config.prerequisite()) and teacher not in plain}


def main() -> None:
    torch.set_num_threads(1)
    scratch = tempfile.TemporaryDirectory()

    @functools.cache
    def rates(config: Config, shapes: str) -> costs.Rates:
        dataset = Dataset(workloads.dataset(shapes, Path(scratch.name)))
        return costs.measure(replace(config, data=str(dataset.folder), min_count=1, device="cpu"), dataset, Trainer)

    def hours(config: Config) -> float:
        name = next(name for name in ITEMS if name in config.data)
        train, val, test = ITEMS[name]
        train = train - config.held_out_after if config.held_out else config.subset or train
        sizes = costs.Sizes(train, val, [val if split == "val" else test for split in config.splits])
        kind = replace(costs.like(config), data="", max_events=6, max_events_decoded=16)
        found = rates(kind, "activitynet" if name == "youcook2" else name)
        return costs.run_seconds(config, sizes, found) * (EVENTS if name == "youcook2" else 1) / 3600

    print(f"{hardware(torch.device('cpu'))}\n| Table | Runs | Core-hours |\n|---|---|---|")
    tables = {name: runs_of(name) for name in table_specs.bundled() if table_specs.load(name).get("quotes")}
    with scratch:
        for name, configs in tables.items():
            trained = [config for config in configs if config.model != FLOOR]
            print(f"| `{name}` | {SEEDS * len(trained)} | {SEEDS * sum(map(hours, trained)):,.0f} |", flush=True)


if __name__ == "__main__":
    main()
