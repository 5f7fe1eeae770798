"""Before a command reuses runs: saying whether other code made them, and setting them aside on request."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from easyfirst.config import Config
from easyfirst.data.dataset import Dataset
from easyfirst.errors import how_many, log
from easyfirst.io import locked
from easyfirst.runs.code import staleness
from easyfirst.runs.folder import Run

Wanted = Iterable[tuple[Config, Dataset]]


def _with_teachers(wanted: Wanted) -> list[tuple[Config, Dataset]]:
    """And with their first stages, and the shorter runs that they extend."""

    def lineage(config: Config | None) -> list[Config]:
        return [config, *lineage(config.shorter() or config.first_stage())] if config else []

    return [(each, data) for config, data in wanted for each in lineage(config) + lineage(config.teacher_config())]


def start_afresh(wanted: Wanted) -> None:
    """Set aside whatever these runs and their teachers have made."""
    count = 0
    for config, dataset in _with_teachers(wanted):
        run = Run.of(config, dataset)
        if (run.folder / "identity.json").exists():
            with locked(run.lock):
                run.claim(config, dataset)
                count += run.set_aside() is not None
    log(f"Set aside {how_many(count, 'run')}, in replaced*/ under each. To resume after a stop, leave out --fresh.")


def say_if_stale(wanted: Wanted, stored: Mapping[str, dict[str, str] | None] | None = None) -> None:
    """`stored` has the code behind the stored scores that stand in for other runs."""
    runs = [Run.of(config, dataset) for config, dataset in _with_teachers(wanted)]
    records = {run.folder.name: run.made_by() for run in runs if run.last.exists() or run.trained.exists()}
    records |= stored or {}
    unknown = sum(code is None for code in records.values())
    if staleness(records):
        log(f"{staleness(records)} What they made is reused as it is. Add --fresh to train again.")
    if unknown:
        log(f"{unknown} reused runs have no record of their code, so an edit would not show. --fresh trains again.")
