"""What train.py's command does around the training itself."""

from __future__ import annotations

import argparse
import textwrap
from typing import Any

from easyfirst import registry
from easyfirst.config_files import choices, load_config, parse_overrides
from easyfirst.data.opening import open_data
from easyfirst.errors import UserError, log
from easyfirst.keys import GROUPS, KEYS, keys_of
from easyfirst.metrics.reported import Scorer
from easyfirst.runs import code, extension, reuse
from easyfirst.runs.checks import CHOICES, check
from easyfirst.runs.lifecycle import Train, complete
from easyfirst.runs.scores import score_run, show_run
from easyfirst.runs.splits import splits_of
from easyfirst.runs.summary import compare_with_nearest, describe_score, has_cider


def _spelt(value: Any) -> str:
    return (
        ",".join(value) if isinstance(value, tuple) else str(value).lower() if isinstance(value, bool) else str(value)
    )


def _entry(start: str, text: str) -> str:
    return textwrap.fill(text, 110, initial_indent=f"  {start} ".ljust(30), subsequent_indent=" " * 30)


def describe_keys() -> str:
    lines = ["Config keys, with their defaults. docs/config.md says more."]
    for at, group in GROUPS.items():
        lines += ["", f"{group.__doc__}:"]
        for name in keys_of(at):
            words = CHOICES.get(name) or choices(name)
            text = f"{KEYS[name].description} One of: {', '.join(words)}." if words else str(KEYS[name].description)
            lines.append(_entry(f"{name}={_spelt(KEYS[name].default)}", text))
    lines += ["", "The bundled models, with their own options:"]
    for model in registry.MODELS:
        lines.append(_entry(model, " ".join(f"{name}={_spelt(x)}" for name, x in registry.options(model).items())))
    return "\n".join([*lines, _entry("your own", "model_args.NAME=VALUE sets any argument of its constructor.")])


def train_and_score(args: argparse.Namespace, train: Train) -> None:
    overrides = parse_overrides(args.overrides)
    if args.extend and args.fresh:
        raise UserError("--fresh would train the shorter run again, so it does not go with --extend.")
    config = (
        extension.extended(args.extend, overrides) if args.extend else load_config(args.config, overrides, args.demo)
    )
    dataset = open_data(config.data.folder, args.demo)
    check(config, dataset)
    if args.fresh:
        reuse.start_afresh([(config, dataset)])
    edits = reuse.edits_since(config, dataset)
    if args.extend:
        extension.check_inputs(args.extend, config, dataset)
        edits[str(args.extend.folder)] = code.changed(args.extend.made_by(), config)
    reuse.refuse_stale(edits, args.reuse)

    splits = splits_of(config, dataset)
    if splits.note:
        log(splits.note)
    if config.optimiser.extends and config.optimiser.lr_schedule in ("linear", "cosine"):
        log(f"The learning rate had fallen to 0. It goes back up to that of a {config.optimiser.epochs}-epoch run.")
    try:
        run = complete(config, train, wait=False, shorter=args.extend)
    except BlockingIOError:
        log("Another process is at work on this run or its teacher. Waiting for it.")
        run = complete(config, train, shorter=args.extend)
    with Scorer() as scorer:
        scores = score_run(run, config, dataset, splits.existing(config.runtime.splits), scorer)
        if scores:
            split = "test" if "test" in scores else "val"
            print(show_run(scores, dataset.demo))
            print(describe_score(run, config, dataset, split, scores[split]))
            if config.model.name != "nearest" and has_cider(scores[split]):
                print(compare_with_nearest(config, dataset, split, scores[split], scorer, train))
    print("\n".join(filter(None, [reuse.describe(edits), f"run: {run.folder}"])))
