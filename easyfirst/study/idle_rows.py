"""Before a sweep trains: the user's keys that have no effect, and rows that differ only in such keys."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from easyfirst.config import Config, own_keys
from easyfirst.data.dataset import Dataset
from easyfirst.errors import log
from easyfirst.runs.idle import effective, idle_notices
from easyfirst.runs.names import run_name
from easyfirst.study.plans import Plan, Request, merge_alike
from easyfirst.study.table_specs import TableSpec, bundled


def say_what_does_nothing(
    specs: Sequence[TableSpec], plans: Sequence[Plan], request: Request, open_data: Callable[[str], Dataset]
) -> None:
    """Rows that train alike are also made to share their runs."""

    def notices_for(configs: Iterable[Config], keys: Iterable[str]) -> list[str]:
        return idle_notices([(config, open_data(config.data)) for config in configs], keys)

    def name_by_effect(config: Config) -> str:
        dataset = open_data(config.data)
        return run_name(effective(config, dataset), dataset)

    notices = notices_for((config for plan in plans for config in plan.configs.values()), request.overrides)
    for spec, plan in zip(specs, plans, strict=True):
        if spec["name"] not in bundled():
            notices += notices_for(plan.configs.values(), [*own_keys(spec["config"]), *spec["set"]])
            rows = {row["name"]: row["set"] for row in spec["rows"]}
            for line in (line for line in plan.stored["lines"] if line["runs"] and line["row"] in rows):
                own = notices_for((plan.configs[name] for name in line["runs"][0]), rows[line["row"]])
                notices += [f"{line['row']}: {text}" for text in own]
        merge_alike(plan, name_by_effect)
        for line in (line for line in plan.stored["lines"] if "same_as" in line):
            notices.append(f"{spec['name']}: the rows {line['same_as']!r} and {line['row']!r} are the same runs.")
    for notice in dict.fromkeys(notices):
        log(notice)
