"""The rule for results that other code made: a command stops until it is given --fresh or --reuse."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from easyfirst.config import Config
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError, how_many, log
from easyfirst.io import locked
from easyfirst.runs import code
from easyfirst.runs.difficulties import teacher_of
from easyfirst.runs.folder import Run


def prerequisites(config: Config) -> list[Config]:
    """List the runs that must finish before this one starts: its first stage, or its teacher and its shorter self."""
    first = config.first_stage()
    return [first] if first else [earlier for earlier in (teacher_of(config), config.shorter()) if earlier]


def lineage(config: Config) -> list[Config]:
    return [config, *(each for earlier in prerequisites(config) for each in lineage(earlier))]


def edits_since(config: Config, dataset: Dataset) -> dict[str, list[str]]:
    """Return, by folder, what has changed since this run, and those that it builds on, began."""
    runs = [(Run.of(each, dataset), each) for each in lineage(config)]
    return {str(run.folder): code.changed(run.made_by(), each) for run, each in runs if run.has_begun}


def describe(edits: Mapping[str, list[str]]) -> str:
    """Say which runs other code made. The text is empty if there are none."""
    files = sorted({file for changed in edits.values() for file in changed})
    count = sum(map(bool, edits.values()))
    shown = ", ".join(files[:5]) + (f" and {len(files) - 5} more files" if len(files) > 5 else "")
    return f"{how_many(count, 'run')} came from other code than is here now: {shown}." if files else ""


def refuse_stale(edits: Mapping[str, list[str]], reuse: bool) -> None:
    found = describe(edits)
    if found and not reuse:
        raise UserError(f"{found} Train again with --fresh, or add --reuse to keep the old results and mark them.")
    if found:
        log(f"{found} The results are kept, as --reuse asks.")


def start_afresh(wanted: Iterable[tuple[Config, Dataset]]) -> None:
    """Set aside these runs, and those that they build on."""
    count = 0
    for config, dataset in wanted:
        for each in lineage(config):
            while (run := Run.of(each, dataset)).identity.exists():
                with locked(run.lock):
                    run.set_aside()
                count += 1
    log(f"Set aside {how_many(count, 'run')}, in replaced*/ under each. To resume after a stop, leave out --fresh.")
