"""Score a run or a predictions file, compare systems, or rebuild a results folder's tables from its stored scores.

python evaluate.py --run runs/flickr8k/lstm-seed0-... [--split test]
python evaluate.py --predictions results.json --references captions_val2014.json [--json]
python evaluate.py --system base a0.json a1.json --system mine b0.json b1.json --references refs.json --results out
python evaluate.py --tables results/flickr8k
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from easyfirst import report
from easyfirst.data.batches import Examples
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError, run_command, say
from easyfirst.files import locked, read_json, write_json
from easyfirst.report.systems import compare
from easyfirst.runs import Run
from easyfirst.runs.code import staleness
from easyfirst.runs.scores import score_run, show_run
from easyfirst.scoring import PROTOCOLS, Scorer, Scores
from easyfirst.scoring.predictions import score_files, show
from experiment import Learner, entry, measures


def _predictions(learner: Learner, examples: Examples) -> Any:
    """In COCO's results format, or for videos ActivityNet's."""
    records = map(examples.dataset.record, examples.items)
    pairs = list(zip(records, learner.describe(examples, learner.config.beam), strict=True))
    if not examples.video:
        return [{"image_id": record["id"], "caption": sentences[0]} for record, sentences in pairs]
    results = {}
    for record, sentences in pairs:
        events = sorted(zip(record["timestamps"], sentences, strict=False), key=lambda event: event[0][0])
        timed = [{"sentence": text, "timestamp": span} for span, text in events]
        results[record["id"]] = [{"sentence": text} for text in sentences] if learner.writes_paragraphs else timed
    return {"version": "VERSION 1.0", "external_data": {"used": False, "details": ""}, "results": results}


def decode(run: Run, dataset: Dataset, splits: Sequence[str], device: str) -> None:
    """Write the best checkpoint's predictions and measures for those of the splits that lack them."""
    todo = [split for split in splits if not run.measures(split).exists()]
    if not todo:
        return
    dataset.verify()
    learner = Learner.load(run, device)
    features = learner.features(dataset)
    rank = measures.ranker(learner, features) if learner.config.retrieval else None
    for split in todo:
        examples = learner.examples(features, dataset.split(split))
        predictions = _predictions(learner, examples)
        scores = Scores()
        write_json(run.predictions(split), predictions, None)
        if not dataset.existing(["test"]):  # then validation is what gets reported
            write_json(run.predictions("test"), predictions, None)
        if rank:
            rank(split, scores)
        if learner.config.opposites:
            measures.opposites(learner, scores)
        if learner.config.scene_use:
            training = learner.examples(features, dataset.training_items(learner.config), training=True)
            measures.scene_use(learner, training, examples, scores)
        write_json(run.measures(split), asdict(scores), None)


def _evaluate_run(args: argparse.Namespace) -> None:
    run = Run(args.run)
    if args.model:
        entry(args.model)
    dataset = Dataset(args.data or run.config().data)
    if not run.trained.exists():
        raise UserError(f"{run.folder} has not finished training. Repeat its train.py command.")
    if read_json(run.folder / "identity.json")["data"] != dataset.fingerprint:
        raise UserError(f"{dataset.folder} is not the dataset that {run.folder} was trained on. Give that with --data.")
    split = args.split or ("test" if dataset.existing(["test"]) else "val")
    if not dataset.existing([split]):
        raise UserError(f"{dataset.folder} has no {split} split.")
    stale = staleness({run.folder.name: run.made_by()})
    if stale:
        say(f"{stale} To train it again, add --fresh to its train.py command.")
    with locked(run.lock):
        decode(run, dataset, [split], args.device)
    with Scorer() as scorer:
        statistics = score_run(run, dataset, [split], scorer)
    stored = read_json(run.metrics)
    facts = {name: stored[name][split] for name in ("signature", "missing", "references_without_prediction")}
    result = stored[split] | facts | {"split": split, "demo": dataset.demo}
    print(json.dumps(result) if args.json else show_run(statistics, [split], dataset.demo))


def _compare_systems(args: argparse.Namespace) -> None:
    systems = {name: files for name, *files in args.system}
    if len(systems) < len(args.system):
        raise UserError("two systems have the same name. Give each --system a name of its own, and then its files.")
    found = compare(systems, args.references, args.results, args.protocol, args.metric, args.margin)
    print(json.dumps(found.plain()) if args.json else f"{found}\nThe report is {found.report}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--run", type=Path, help="a run's folder")
    what.add_argument("--predictions", type=Path, help="COCO or ActivityNet results")
    what.add_argument("--tables", type=Path, nargs="+", metavar="DIR", help="results folders to rebuild")
    what.add_argument(
        "--system",
        nargs="+",
        action="append",
        metavar=("NAME", "FILE"),
        help="a system's predictions, one file for each seed; repeat it, with the baseline first",
    )
    parser.add_argument(
        "--results", type=Path, default=Path("results/systems"), help="with --system (default: results/systems)"
    )
    parser.add_argument("--metric", default="cider", help="with --system: the score to judge by (default: cider)")
    parser.add_argument("--margin", type=float, help="with --system: the largest difference that is negligible")
    parser.add_argument("--model", help="with --run: your own model, whose code you thereby allow to run")
    parser.add_argument("--split", choices=("val", "test"), help="with --run; by default test, if there is one")
    parser.add_argument("--data", help="with --run: where its dataset is now, if it has moved")
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--references", type=Path, nargs="+", help="COCO captions, ActivityNet annotations or paragraphs"
    )
    parser.add_argument("--protocol", choices=PROTOCOLS, help="the tokenisation; by default coco, or mart for videos")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args()
    if args.tables:
        for folder in args.tables:
            say(f"Wrote {report.build(folder)}")
    elif args.run:
        _evaluate_run(args)
    elif not args.references:
        parser.error("--predictions and --system need --references")
    elif args.system:
        _compare_systems(args)
    else:
        result = score_files(args.predictions, args.references, args.protocol)
        extra = result["predictions_without_reference"]
        if extra:
            say(f"{extra} predictions have no reference and were left out.")
        text = show(
            "scores", result, result["missing"], result["references_without_prediction"], result["empty_predictions"]
        )
        print(json.dumps(result) if args.json else f"{text}\n{result['signature']}")


if __name__ == "__main__":
    run_command(main)
