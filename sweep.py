"""Train every row of some tables, on this machine or through Slurm, and write the tables and their report.

python sweep.py                      every table whose data is under data/; with none, the papers' tables on demo data
python sweep.py --tables flickr8k_quick --seeds 1
python sweep.py --config my.yaml --compare concreteness noise+dropout
python sweep.py --config my.yaml --compare concreteness easy_share=0.3,0.5 lr=0.001,0.002 --split val
"""

from __future__ import annotations

import argparse
import functools
import io
import itertools
import os
import re
import sys
from collections.abc import Sequence
from contextlib import closing, redirect_stderr, suppress
from dataclasses import replace
from pathlib import Path

import torch

import train
from easyfirst import metrics as scoring
from easyfirst import report
from easyfirst.config import FLOOR, Config, checked, load_config, parse_overrides
from easyfirst.data import language, opening, sources
from easyfirst.data.dataset import Dataset, is_prepared
from easyfirst.data.download import download
from easyfirst.devices import choose_device, cores, runs_on_gpu, threads_each
from easyfirst.errors import UserError, how_many, log, run_command
from easyfirst.io import read_json, write_text
from easyfirst.metrics import java
from easyfirst.report.formats import summary, terminal
from easyfirst.runs import catalogue
from easyfirst.runs.code import staleness
from easyfirst.runs.folder import Run
from easyfirst.runs.names import run_name
from easyfirst.runs.reuse import say_if_stale, start_afresh
from easyfirst.runs.scores import score_run
from easyfirst.study import costs, grids, slurm, table_specs, verdicts
from easyfirst.study.earlier import write_plan
from easyfirst.study.forecast import QUICK_TABLES, forecast
from easyfirst.study.idle_rows import say_what_does_nothing
from easyfirst.study.lines import UNFINISHED
from easyfirst.study.plans import QUOTED, Plan, Request, make_plan
from easyfirst.study.progress import Progress, labels
from easyfirst.study.stored import read_stored, store_scores
from easyfirst.study.workers import Job, run_jobs

open_data = functools.cache(Dataset)


def needed_downloads(args: argparse.Namespace, request: Request) -> list[str]:
    """What a bare --download fetches: the datasets of the named tables or config, or else all there are."""
    if args.config:
        configs = [load_config(args.config, request.overrides)]
        configs += [
            replace(configs[0], difficulty="norms", selection="hard") for name in args.compare or () if "norms" in name
        ]
    elif args.tables:
        specs = [table_specs.load(name) for name in args.tables]
        configs = [config for spec in specs for row in spec["rows"] for config in request.configs(spec, row, {})]
    else:
        return list(sources.ORIGINS)
    names = {Path(config.data).name for config in configs}
    names |= {"norms" for config in configs if config.difficulty == "norms"}
    return [name for name in sources.ORIGINS if name in names]


def choose_tables(args: argparse.Namespace, request: Request, failures: list[str]) -> list[table_specs.TableSpec]:
    """The tables to make, with their data prepared. Without any real data, this turns the request into a demo."""
    if args.config:
        config = load_config(args.config, request.overrides, request.demo)
        kind = opening.open_data(config.data, request.demo).kind
        return [table_specs.comparison(args.config, config, kind, args.compare or [], args.axes)]
    if "data" in request.overrides and not args.tables:
        raise UserError("data= needs --tables or --config, as each table reads one kind of data.")
    specs = [table_specs.load(name, args.axes) for name in args.tables or table_specs.bundled()]
    for first, second in itertools.combinations(specs, 2):
        if first["name"] == second["name"] and first != second:
            raise UserError(f"two of the tables are named {first['name']}, and would write one file. Rename one.")
    wanted = {Path(request.base(spec).data) for spec in specs}
    if not request.demo:
        failures += [] if args.no_train or args.list else opening.prepare_raw_data(wanted)
        begun = any(path.exists() or sources.raw_folder(path.name).exists() for path in wanted)
        if not any(map(is_prepared, wanted)) and "data" not in request.overrides and not (args.tables and begun):
            log("No prepared data for these tables is under data/, so this runs on demo data.")
            request.demo = True
    if not args.tables:
        for_demo = [spec for spec in specs if spec.get("quotes") or "demo_seeds" in spec]
        for_real = [spec for spec in specs if "demo_seeds" not in spec and is_prepared(Path(request.base(spec).data))]
        specs = for_demo if request.demo else for_real
    for spec in specs:
        opening.open_data(request.base(spec).data, request.demo)
    return specs


def list_jobs(plans: Sequence[Plan], reuse: bool) -> dict[str, Job]:
    """Each run once, with the splits that any table wants of it. Teachers come first."""
    jobs: dict[str, Job] = {}
    for plan in plans:
        for name, config in plan.configs.items():
            stored = read_stored(plan.folder / "scores" / f"{name}.json") if reuse else {}
            if plan.stored["split"] not in stored.get("splits", {}):
                splits = {*config.splits, *(jobs[name].config.splits if name in jobs else ())}
                jobs[name] = Job(name, replace(config, splits=tuple(sorted(splits))))
    teachers: dict[str, Job] = {}
    unchecked = list(jobs.values())
    for job in unchecked:
        dataset = open_data(job.config.data)
        teacher = job.config.prerequisite()
        catalogue.check(replace(job.config, device="auto"), dataset)  # under Slurm, the GPUs are elsewhere
        if teacher and not Run.of(job.config, dataset).trained.exists():
            job.after = run_name(teacher, dataset)
            if job.after not in teachers:
                teachers[job.after] = Job(job.after, teacher)
                unchecked.append(teachers[job.after])  # a first stage may have a teacher of its own
    return teachers | jobs


def _run(job: Job) -> Run:
    return Run.of(job.config, open_data(job.config.data))


def say_what_is_missing(plans: Sequence[Plan]) -> None:
    if not scoring.available():
        log(f"{scoring.MISSING}: BLEU, METEOR, ROUGE-L and CIDEr will be empty.")
    if not java.available():
        log(f"{java.MISSING}: METEOR will be empty, and so will all text scores of images and poses.")
    if not language.available() and any(config.recall for plan in plans for config in plan.configs.values()):
        log(f"{language.MISSING}: verb and noun recall will be empty.")
    for reason in sorted({line["reason"] for plan in plans for line in plan.stored["lines"]} - {"", QUOTED}):
        log(f"Some rows will be empty: {reason}.")


def run_task(file: Path) -> int:
    """One task of a Slurm array. It never waits for a lock, as it would hold its GPU meanwhile."""
    task = read_json(file)[int(os.environ["SLURM_ARRAY_TASK_ID"])]
    failed = False
    for values in task if isinstance(task, list) else [task]:
        threads = values["threads"] or min(int(os.environ.get("SLURM_CPUS_PER_TASK", 1)), threads_each(1))
        try:
            train.train(Config.of(checked(values | {"threads": threads}, file)), wait=False)
        except BlockingIOError:
            log("error: another job is at work on this run or its teacher. Submit the sweep again when that has ended.")
            failed = True
        except UserError as error:
            log(f"error: {error}")
            failed = True
    return int(failed)


def worker_devices(device: str, count: int | None, run_bytes: int = 0) -> list[str]:
    """One worker for each core; or several for each GPU, as these small models leave one idle between launches.

    `run_bytes` is the most of a GPU's memory that one run takes. If that is not known, a GPU gets two.
    """
    chosen = choose_device(device)
    if chosen.type == "cpu":
        return ["cpu"] * (count or cores())
    gpus = [device] if chosen.index is not None else [f"cuda:{i}" for i in range(torch.cuda.device_count())]
    if count:
        return [gpus[i % len(gpus)] for i in range(count)]
    room = {gpu: runs_on_gpu(torch.device(gpu), run_bytes, len(gpus)) if run_bytes else 2 for gpu in gpus}
    return [gpu for place in range(max(room.values())) for gpu in gpus if place < room[gpu]]


def _steps_done(job: Job, sizes: costs.Sizes) -> int:
    run = _run(job)
    if run.trained.exists():
        return costs.steps_of(job.config, sizes)
    logged = re.findall(r'^{"step": (\d+)', run.log.read_text(), re.MULTILINE) if run.log.exists() else []
    shorter = job.config.shorter()
    extended = shorter and Run.of(shorter, open_data(shorter.data)).trained.exists()
    return max([*map(int, logged), costs.steps_of(shorter, sizes) if shorter and extended else 0])


def time_jobs(todo: Sequence[Job]) -> int:
    """Give each job its estimate, from a trial of the largest job of its kind. Returns the most GPU memory used."""
    sizes = {job.name: costs.Sizes.of(job.config, open_data(job.config.data)) for job in todo}
    threads = torch.get_num_threads()
    rates: dict[Config, costs.Rates | None] = {}
    torch.optim.SGD([torch.zeros(1)])  # the first optimiser imports much of torch, which is no part of a run's set-up
    for job in sorted(todo, key=lambda job: -sizes[job.name].train):
        kind = costs.like(job.config)
        if kind not in rates:
            torch.set_num_threads(job.config.threads or threads)
            rates[kind] = None
            with suppress(Exception), redirect_stderr(io.StringIO()):  # the run itself will say what it has to
                rates[kind] = costs.measure(job.config, Dataset(job.config.data), train.Trainer)
        found = rates[kind]
        if found:
            job.seconds = costs.run_seconds(job.config, sizes[job.name], found, _steps_done(job, sizes[job.name]))
            job.scoring_seconds = costs.scoring_seconds(sizes[job.name], found)
    torch.set_num_threads(threads)
    return max((found.memory for found in rates.values() if found), default=0)


def estimate(todo: Sequence[Job], workers: int, plans: Sequence[Plan] = ()) -> None:
    """List the runs with their times."""
    if not any(job.seconds for job in todo):
        time_jobs(todo)
    names = labels(plans, todo)
    for job in todo:
        steps = costs.steps_of(job.config, costs.Sizes.of(job.config, open_data(job.config.data)))
        print(f"{job.name}  {steps} steps  {job.seconds / 60:.1f} min  {names.get(job.name, '')}".rstrip())
    on_cpu = all(choose_device(job.config.device).type == "cpu" for job in todo)
    print(forecast(plans, todo, workers, on_cpu) if todo else "0 runs to do.")


def work(config: Config) -> None:
    """A worker's job. What the run says is kept in its folder, from where the sweep shows each notice once."""
    said = io.StringIO()
    try:
        with redirect_stderr(said):
            train.train(config, wait=False, quiet=True)
    finally:
        run = Run.of(config, Dataset(config.data))
        if said.getvalue() or run.notices.exists():
            write_text(run.notices, said.getvalue())


def log_of(plans: Sequence[Plan]) -> Path:
    return plans[0].folder / "sweep.log" if plans else Path(os.devnull)


def complete(plans: Sequence[Plan], jobs: dict[str, Job], todo: list[Job], devices: list[str]) -> dict[str, str]:
    """Train what is to do, and score and store every run as it ends. Returns why runs failed, by name."""
    problems = {}

    def store(job: Job) -> None:
        run = _run(job)
        dataset = open_data(job.config.data)
        splits = job.config.splits
        folders = {plan.folder for plan in plans if job.name in plan.configs}
        if not run.decoded(splits):
            stored = [read_stored(folder / "scores" / f"{job.name}.json").get("splits", {}) for folder in folders]
            if not all(split in found for found in stored for split in splits):
                problems[job.name] = UNFINISHED
        elif splits:
            statistics = score_run(run, dataset, splits, scorer)
            for folder in folders:
                store_scores(folder, job.name, run, dataset, {split: statistics[split] for split in splits})

    def finish(job: Job, problem: str) -> str:
        try:
            if not problem:
                store(job)
        except (UserError, OSError) as error:
            problem = str(error)
        if problem:
            problems[job.name] = f"a run failed: {problem.rstrip('.')}"
        return problem

    progress = Progress(todo, len(devices), labels(plans, todo), log_of(plans))
    with scoring.Scorer() as scorer:
        with closing(progress), closing(run_jobs(todo, devices, work, progress.tick)) as ended:
            for job, problem in ended:
                run = _run(job)
                notices = run.notices.read_text(encoding="utf-8") if run.notices.exists() else ""
                progress.end(job, run.folder, finish(job, problem), notices)
        for name in sorted(jobs.keys() - {job.name for job in todo}):
            finish(jobs[name], "")
    return problems


def write_tables(plans: Sequence[Plan], problems: dict[str, str]) -> None:
    for plan in plans:
        plan.stored["problems"] = {name: problems[name] for name in plan.configs if name in problems}
        codes = {name: read_stored(plan.folder / "scores" / f"{name}.json").get("code") for name in plan.configs}
        if staleness(codes):
            plan.stored["notes"].append(staleness(codes))
        write_plan(plan, plan.fingerprint)
    tables = [verdicts.Table(plan.folder, plan.stored) for plan in plans]
    with log_of(plans).open("a", encoding="utf-8") as log:
        log.write("".join(f"\n{terminal(table)}" for table in tables))
    print(summary(tables))
    for folder in dict.fromkeys(plan.folder for plan in plans):
        print(f"The tables are in {folder}, and the report is {report.build(folder)}")


def parse() -> argparse.Namespace:
    listing = f"tables: {' '.join(table_specs.bundled())}\n\ncurricula: {' '.join(table_specs.presets())}"
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--tables", nargs="+", metavar="NAME", help="bundled tables, or YAML files of your own")
    what.add_argument("--config", help="compare curricula on this config with vanilla and the controls")
    parser.add_argument("--compare", nargs="+", metavar="CURRICULUM", help="with --config; + joins curricula")
    parser.add_argument("--seeds", type=int, help="for every row (default: 3 unless the table says; 1 on demo data)")
    parser.add_argument("--split", choices=("val", "test"), help="score this split, whatever the tables say")
    parser.add_argument("--demo", action="store_true", help="use generated data and tiny models")
    parser.add_argument(
        "--download", nargs="*", metavar="DATASET", help="first fetch these datasets, or those that the tables need"
    )
    parser.add_argument("--list", action="store_true", help="list the runs with a time estimate, and stop")
    parser.add_argument(
        "--jobs",
        type=int,
        help="runs at a time (default: one a core, or as many as fit on each GPU); with --slurm, tasks in an array",
    )
    parser.add_argument("--results", type=Path, default=Path("results"), help="where tables go (default: results)")
    parser.add_argument(
        "--reuse", action="store_true", help="do not train runs whose scores are already in the results"
    )
    parser.add_argument("--fresh", action="store_true", help="set aside the runs that exist, and train them again")
    parser.add_argument("--no-train", action="store_true", help="only score the finished runs and write the tables")
    parser.add_argument("--slurm", action="store_true", help="submit the runs as Slurm job arrays")
    parser.add_argument(
        "--sbatch", default="", metavar="OPTIONS", help='for the jobs, as in --sbatch="--gpus=1 -t 600"'
    )
    parser.add_argument(
        "--sbatch-tables", metavar="OPTIONS", help="for the job that writes the tables (default: --sbatch without GPUs)"
    )
    parser.add_argument("--wait", action="store_true", help="with --slurm, return when the tables are written")
    parser.add_argument("--task", type=Path, help=argparse.SUPPRESS)  # the configs of a Slurm array
    parser.add_argument(
        "overrides", nargs="*", metavar="key=value", help="config keys for all rows; a list makes a grid"
    )
    args = parser.parse_intermixed_args()
    for names in (args.tables, args.compare, args.download):  # these lists would swallow a key=value after them
        for swallowed in [name for name in names or () if "=" in name]:
            names.remove(swallowed)
            args.overrides.append(swallowed)
    args.overrides, args.axes = grids.from_command_line(args.overrides)
    if args.compare and not args.config:
        parser.error("--compare needs --config")
    if any(count is not None and not 1 <= count <= table_specs.MOST_SEEDS for count in (args.seeds, args.jobs)):
        parser.error(f"--seeds and --jobs must be at least 1, and at most {table_specs.MOST_SEEDS}")
    if args.fresh and (args.reuse or args.no_train or args.list):
        parser.error("--fresh trains every run again, so it does not go with --reuse, --no-train or --list")
    return args


def main() -> int:
    args = parse()
    failures = []
    if args.task:
        return run_task(args.task)
    overrides = parse_overrides(args.overrides)
    if "out" in overrides:
        raise UserError("a sweep has many runs, so out= does not apply. Use runs=DIR and --results DIR.")
    if args.download is not None and not (args.no_train or args.list):
        wanted = args.download or needed_downloads(args, Request(overrides))
        failures += download(wanted) if wanted else []
        for failure in failures:
            log(f"error: {failure}")
    request = Request(overrides, args.demo, args.seeds)
    specs = choose_tables(args, request, failures)
    for spec in specs:
        spec["split"] = args.split or spec["split"]
    plans = [make_plan(spec, request, args.results, open_data) for spec in specs]
    say_what_is_missing(plans)
    say_what_does_nothing(specs, plans, request, open_data)

    jobs = list_jobs(plans, args.reuse)
    if args.fresh:  # only now, when every config has been checked
        start_afresh((job.config, open_data(job.config.data)) for job in jobs.values())
        jobs = list_jobs(plans, reuse=False)
    scores = {
        name: plan.folder / "scores" / f"{name}.json" for plan in plans for name in plan.configs.keys() - jobs.keys()
    }
    stored = {name: read_stored(path).get("code") for name, path in scores.items()}
    say_if_stale(((job.config, open_data(job.config.data)) for job in jobs.values()), stored)
    todo = [job for job in jobs.values() if not _run(job).decoded(job.config.splits)]
    if args.no_train:
        todo = [job for job in todo if job.config.model == FLOOR]  # which trains nothing
    log(f"{how_many(len(plans), 'table')}, {how_many(len(jobs), 'run')}, {len(todo)} to do.")
    if args.slurm and not (args.no_train or args.list):
        again = [argument for argument in sys.argv[1:] if argument != "--fresh"]
        runs = Path(overrides.get("runs", "runs"))
        return slurm.submit(todo, runs, again, args.sbatch, args.wait, args.jobs, args.sbatch_tables)
    device = overrides.get("device", "auto")
    devices = worker_devices(device, args.jobs) if todo and not args.no_train else ["cpu"]
    on_cpu = devices[0] == "cpu"
    for job in todo:
        job.config = replace(job.config, threads=job.config.threads or (threads_each(len(devices)) if on_cpu else 1))
    if todo and not args.no_train:
        run_bytes = time_jobs(todo)
        devices = devices if on_cpu else worker_devices(device, args.jobs, run_bytes)
    if args.list:
        estimate(todo, len(devices), plans)
        return 0
    if todo and not args.no_train:
        log(f"{forecast(plans, todo, len(devices), on_cpu)}\nThe log is {log_of(plans)}")

    problems = complete(plans, jobs, todo, devices)
    write_tables(plans, problems)
    if request.demo and not args.demo:
        print(f"\nThese are demo numbers. {QUICK_TABLES}")
        for data in sorted({Request({}).base(table_specs.load(name)).data for name in args.tables or ()}):
            print(f"These tables need {data}:\n{sources.how_to_get(data)}")
        print("docs/data.md says how to get the papers' datasets, and docs/tables.md what each table costs.")
    if problems:
        failed = how_many(len(problems), "run")
        log(f"error: {failed} failed or did not finish, as the tables note. Run the sweep again to retry.")
    return 1 if problems or failures else 0


if __name__ == "__main__":
    run_command(main)
