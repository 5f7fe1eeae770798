"""Train every row of some tables, on this machine or through Slurm, and write the tables and their report.

python sweep.py                      every table whose data is under data/; with none, the papers' tables on demo data
python sweep.py --tables flickr8k_quick --seeds 1
python sweep.py --config my.yaml --compare concreteness noise+dropout
python sweep.py --config my.yaml --compare concreteness easy_share=0.3,0.5 lr=0.001,0.002
"""

from __future__ import annotations

import argparse
import sys
import textwrap
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from easyfirst import report
from easyfirst.data import language, sources
from easyfirst.data.download import download
from easyfirst.errors import UserError, duration, how_many, log, run_command
from easyfirst.metrics import java
from easyfirst.metrics.reported import Scorer
from easyfirst.report.formats import summary, terminal
from easyfirst.runs import reuse
from easyfirst.runs.checks import check
from easyfirst.study import choosing, forecast, grids, results, slurm, table_specs, verdicts
from easyfirst.study.earlier import check_destination
from easyfirst.study.jobs import Job, dataset_of, list_jobs
from easyfirst.study.planning import make_plan
from easyfirst.study.plans import QUOTED, Plan
from easyfirst.study.presets import presets
from easyfirst.study.progress import Progress, append
from easyfirst.study.requests import Request
from easyfirst.study.workers import Pool, worker_devices


def describe_choices() -> str:
    titles = (f"  {name:32}{table_specs.load(name)[1].title}" for name in table_specs.bundled())
    curricula = textwrap.fill(" ".join(presets()), 110, initial_indent="  ", subsequent_indent="  ")
    return "\n".join(["tables:", *titles, "", "curricula:", curricula, "", "train.py --help lists the keys."])


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=describe_choices() if {"-h", "--help"} & set(sys.argv) else None,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--tables", nargs="+", default=[], metavar="NAME", help="bundled tables, or your own YAML files")
    what.add_argument("--config", help="compare curricula on this config with vanilla and the controls")
    add("--compare", nargs="+", default=[], metavar="CURRICULUM", help="with --config; + joins curricula")
    add("--seeds", type=int, help="for every row (default: 3 unless the table says; 1 on demo data)")
    add("--split", choices=("val", "test"), help="score this split, whatever the tables say")
    add("--demo", action="store_true", help="use generated data and tiny models")
    add("--download", nargs="*", metavar="DATASET", help="first fetch these datasets, or those that the tables need")
    add("--list", action="store_true", help="list the runs with a time estimate, and stop")
    add("--jobs", type=int, help="runs at a time (default: one a core, or four a GPU); with --slurm, tasks in an array")
    add("--results", type=Path, default=Path("results"), help="where tables go (default: results)")
    add("--reuse", action="store_true", help="keep what other code has made, and scores whose runs are not here")
    add("--fresh", action="store_true", help="set aside the runs that exist, and train them again")
    add("--no-train", action="store_true", help="only score the finished runs and write the tables")
    add("--slurm", action="store_true", help="submit the runs as Slurm job arrays")
    add("--sbatch", default="", metavar="OPTIONS", help='for the jobs, as in --sbatch="--gpus=1 -t 600"')
    add("--sbatch-tables", metavar="OPTIONS", help="for the job that writes the tables (default: --sbatch, no GPUs)")
    add("--wait", action="store_true", help="with --slurm, return when the tables are written")
    add("overrides", nargs="*", metavar="key=value", help="config keys for all rows; a list makes a grid")
    args = parser.parse_intermixed_args()
    for names in (args.tables, args.compare, args.download or []):  # these lists swallow a key=value after them
        args.overrides += [name for name in names if "=" in name]
        names[:] = [name for name in names if "=" not in name]
    if args.compare and not args.config:
        parser.error("--compare needs --config")
    if any(count is not None and not 1 <= count <= table_specs.MOST_SEEDS for count in (args.seeds, args.jobs)):
        parser.error(f"--seeds and --jobs must be at least 1, and at most {table_specs.MOST_SEEDS}")
    if args.fresh and (args.reuse or args.no_train or args.list):
        parser.error("--fresh trains every run again, so it does not go with --reuse, --no-train or --list")
    return args


def plan_tables(args: argparse.Namespace, request: Request) -> tuple[list[Plan], list[str]]:
    """Get the data, and check every row before anything trains. Also return the datasets that could not be had."""
    may_write = not (args.no_train or args.list)
    failures = []
    if args.download is not None and may_write:
        real = Request(request.overrides)
        failures += download(args.download or choosing.datasets_to_fetch(args.config, args.compare, args.tables, real))
        for failure in failures:
            log(f"error: {failure}")
    if args.config:
        table, unprepared = choosing.comparison_table(args.config, args.compare, request)
        tables = [table]
    else:
        tables, unprepared = choosing.tables_with_data(args.tables, request, may_write)

    plans = [make_plan(table, request, args.results) for table in tables]
    choosing.refuse_unreached(plans, request)
    for plan in plans:
        check_destination(plan.folder, plan.stored["name"])
        for config in plan.configs.values():
            check(config, dataset_of(config))
    return plans, failures + unprepared


def say_what_is_missing(plans: Sequence[Plan]) -> None:
    if not java.available():
        log(f"METEOR will be empty: {java.MISSING}.")
    if any(config.decoding.recall for plan in plans for config in plan.configs.values()) and not language.available():
        log(f"{language.MISSING}: verb and noun recall will be empty.")
    for reason in sorted({line["reason"] for plan in plans for line in plan.stored["lines"]} - {"", QUOTED}):
        log(f"Some rows will be empty: {reason}.")


def train_and_score(jobs: list[Job], todo: list[Job], entries: list[results.Entry], pool: Pool, log_file: Path) -> None:
    """Do the jobs on the workers. This process scores and stores each as it ends, and then those that were done."""
    with Scorer() as scorer:
        with closing(Progress(todo, len(pool.workers), log_file)) as progress:
            for job, answer in pool.run(todo, progress.tick):
                progress.end(job, results.score(entries, job, answer.problem, scorer), answer.notices)
        for job in jobs:
            if job not in todo:
                results.score(entries, job, "", scorer)


def write_tables(plans: Sequence[Plan], entries: Sequence[results.Entry], log_file: Path) -> list[verdicts.Table]:
    for plan in plans:
        results.finish_plan(plan, entries)
    tables = [verdicts.Table(plan.folder, plan.stored) for plan in plans]
    append(log_file, "".join(f"\n{terminal(table)}" for table in tables))
    print(summary(tables))
    for folder in dict.fromkeys(plan.folder for plan in plans):
        print(f"The tables are in {folder}, and the report is {report.build(folder)}")
    return tables


def point_to_real_data(names: Sequence[str]) -> None:
    print(f"\nThese are demo numbers. {forecast.QUICK_TABLES}")
    real = Request()
    for folder in sorted({real.base(table).data.folder for table in choosing.named_tables(names, real) if names}):
        print(f"These tables need {folder}:\n{sources.how_to_get(folder)}")
    print("docs/data.md says how to get the papers' datasets, and docs/tables.md what each table costs.")


def main() -> int:
    args = parse()
    request = Request(*grids.from_command_line(args.overrides), args.demo, args.seeds, args.split)
    if args.slurm:  # the runs train elsewhere, so this machine's device says nothing about their arithmetic
        request.auto_precision = slurm.precision(args.sbatch, request.overrides.get("device", "auto"))
    plans, failures = plan_tables(args, request)
    say_what_is_missing(plans)

    entries = results.list_entries(plans)
    if args.fresh:
        reuse.start_afresh((entry.config, dataset_of(entry.config)) for entry in entries)
    if args.reuse or args.no_train:
        results.take_stored_scores(entries)
    reuse.refuse_stale({place: files for entry in entries for place, files in entry.edits().items()}, args.reuse)
    jobs = list_jobs((entry.config, entry.label) for entry in entries if not entry.record)
    todo = [job for job in jobs if not job.is_done and not (args.no_train and job.trains)]
    training = sum(job.trains for job in todo)
    log(f"{how_many(len(plans), 'table')}, {how_many(len(jobs), 'run')}, {len(todo)} to do, {training} to train.")

    if args.slurm and not (args.no_train or args.list):
        again = [argument for argument in sys.argv[1:] if argument != "--fresh"]
        runs = Path(request.overrides.get("runs", "runs"))
        return slurm.submit(todo, runs, again, args.sbatch, args.wait, args.jobs, args.sbatch_tables)

    log_file = plans[0].folder / "sweep.log"
    with Pool(worker_devices(request.overrides.get("device", "auto") if todo else "cpu", args.jobs)) as pool:
        for failure in forecast.time_jobs(todo, pool):
            if args.config:  # a comparison is of no use without one of its rows
                raise UserError(failure)
            log(failure)
        if args.list:
            for job in todo:
                print(f"{job.run.folder.name}  {forecast.steps_left(job)} steps  {duration(job.seconds)}  {job.label}")
            print(forecast.forecast(todo, pool))
            return 0
        if training:
            log(f"{forecast.forecast(todo, pool)}\nThe log is {log_file}")
        train_and_score(jobs, todo, entries, pool, log_file)

    tables = write_tables(plans, entries, log_file)
    if request.demo and not args.demo:
        point_to_real_data(args.tables)
    if (page := report.build_index(args.results)) and not args.config:
        print(f"\nOpen {page}. It says what became of each claim of the papers on real data, and links every report.")
    if unfinished := {entry.key for entry in entries if not entry.record}:
        log(f"error: {how_many(len(unfinished), 'run')} failed or did not finish. Run the sweep again to retry.")
        return 1
    verdicts.require_main_metrics(tables)
    return 1 if failures else 0


if __name__ == "__main__":
    run_command(main)
