"""Preparing one dataset from prepare_data.py's arguments."""

from __future__ import annotations

import shutil
from collections.abc import Sequence

from easyfirst.data import demo, raw, sources
from easyfirst.data.media.blocks import work_folder
from easyfirst.data.writer import check_destination, summary, write_dataset
from easyfirst.devices import cuda_precision
from easyfirst.errors import log


def prepare(arguments: Sequence[str], description: str | None = None, automatic: bool = False) -> None:
    args = sources.parse(arguments, description)
    if args.kind == "demo":
        demo.prepare(args.out, args.seed)
        log(f"Prepared the demo datasets {', '.join(demo.DATASETS)} and stand-in norms in {args.out}.")
        return
    check_destination(args.out.resolve(), args.overwrite)  # before any video is worked through
    with cuda_precision("float32"):
        source = sources.read(args)
        command = raw.Command(list(arguments), automatic)
        dataset = write_dataset(source, args.out, args.jobs, args.skip_bad, args.overwrite, command)
    shutil.rmtree(work_folder(args.out), ignore_errors=True)
    log(summary(dataset))
    if source.benchmarks and dataset.description["source"] not in source.benchmarks:
        log("  These are not a benchmark's whole published splits, so no table shows a paper's values beside them.")
