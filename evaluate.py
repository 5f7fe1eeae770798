"""Score a run or a predictions file, or rebuild a results folder's tables from its stored scores.

python evaluate.py --run runs/flickr8k/lstm-seed0-... [--split test]
python evaluate.py --predictions results.json --references captions_val2014.json [--json]
python evaluate.py --tables results/flickr8k
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from easyfirst import cpu, report
from easyfirst.data.batches import Examples, Features
from easyfirst.data.dataset import Dataset
from easyfirst.errors import UserError, run_command, say
from easyfirst.files import Array, locked, read_json, write_json
from easyfirst.runs import Run
from easyfirst.runs.scores import score_run, show_run
from easyfirst.scoring import PROTOCOLS, Scorer, Scores, retrieval
from easyfirst.scoring.predictions import score_files, show
from experiment import Learner
from models import RecurrentCaptioner


def _predictions(learner: Learner, examples: Examples) -> Any:
    """In COCO's results format, or for videos ActivityNet's."""
    records = map(examples.dataset.record, examples.items)
    pairs = list(zip(records, learner.describe(examples, learner.config.beam), strict=True))
    if not examples.video:
        return [{"image_id": record["id"], "caption": sentences[0]} for record, sentences in pairs]
    results = {}
    for record, sentences in pairs:
        events = sorted(zip(record["timestamps"], sentences, strict=False), key=lambda event: event[0][0])
        results[record["id"]] = [{"sentence": text, "timestamp": span} for span, text in events]
    return {"version": "VERSION 1.0", "external_data": {"used": False, "details": ""}, "results": results}


def _retrieval(learner: Learner, features: Features) -> Callable[[str, Scores], None]:
    """Choose lambda on validation. The result ranks all of a split's scenes for each item's first caption."""
    model = learner.model
    config = learner.config
    dataset = features.dataset
    assert isinstance(model, RecurrentCaptioner)
    training = learner.vectors(learner.examples(features, dataset.training_items(config))).cpu().numpy()
    mixture = retrieval.Mixture.fit(training, config.mixture_components, config.seed)

    def terms(items: Array) -> tuple[Array, Array]:
        examples = learner.examples(features, items)
        vectors = learner.vectors(examples)
        with cpu.fast_products(config, learner.device):
            likelihood = model.score_pairs(vectors, *examples.text(examples.distinct_scenes))
        return likelihood.cpu().numpy(), mixture.log_density(vectors.cpu().numpy())

    on_val = terms(dataset.validation_items())
    weight = retrieval.best_lambda(*on_val)

    def rank(split: str, scores: Scores) -> None:
        likelihood, prior = on_val if split == "val" else terms(dataset.split(split))
        ranks = retrieval.ranks(likelihood + weight * prior)
        scores.add("hit20", (100.0 * (ranks <= 20)).tolist())
        scores.add("mean_rank", ranks.tolist())
        scores.values["retrieval_lambda"] = float(weight)

    return rank


def _opposites(learner: Learner, scores: Scores) -> None:
    """The cosine between each pair's rows of the output layer, and the mean over the pairs."""
    index = learner.vocabulary.index
    vectors = learner.model.get_parameter("output.weight").detach()
    cosines = {}
    for pair in learner.config.opposites:
        absent = [word for word in pair.split("/") if word not in index]
        if absent:
            scores.fail([pair], f"{absent[0]!r} is not in the vocabulary", retry=False)
        else:
            first, second = (vectors[index[word]] for word in pair.split("/"))
            cosines[pair] = float(torch.cosine_similarity(first, second, 0))
    if cosines:
        scores.values |= cosines | {"opposites": float(np.mean([*cosines.values()]))}
    elif learner.config.opposites:
        scores.fail(["opposites"], "no pair is in the vocabulary", retry=False)


def decode(run: Run, dataset: Dataset, splits: Sequence[str], device: str) -> None:
    """Write the best checkpoint's predictions and measures for those of the splits that lack them."""
    todo = [split for split in splits if not run.measures(split).exists()]
    if not todo:
        return
    learner = Learner.load(run, device)
    features = learner.features(dataset)
    rank = _retrieval(learner, features) if learner.config.retrieval else None
    for split in todo:
        predictions = _predictions(learner, learner.examples(features, dataset.split(split)))
        scores = Scores()
        write_json(run.predictions(split), predictions, None)
        if not dataset.existing(["test"]):  # then validation is what gets reported
            write_json(run.predictions("test"), predictions, None)
        if rank:
            rank(split, scores)
        if learner.config.opposites:
            _opposites(learner, scores)
        write_json(run.measures(split), asdict(scores), None)


def _evaluate_run(args: argparse.Namespace) -> None:
    run = Run(args.run)
    dataset = Dataset(args.data or run.config().data)
    if not run.trained.exists():
        raise UserError(f"{run.folder} has not finished training. Repeat its train.py command.")
    if read_json(run.folder / "identity.json")["data"] != dataset.fingerprint:
        raise UserError(f"{dataset.folder} is not the dataset that {run.folder} was trained on. Give that with --data.")
    split = args.split or ("test" if dataset.existing(["test"]) else "val")
    if not dataset.existing([split]):
        raise UserError(f"{dataset.folder} has no {split} split.")
    with locked(run.lock):
        decode(run, dataset, [split], args.device)
    with Scorer() as scorer:
        statistics = score_run(run, dataset, [split], scorer)
    stored = read_json(run.metrics)
    facts = {name: stored[name][split] for name in ("signature", "missing", "references_without_prediction")}
    result = stored[split] | facts | {"split": split, "demo": dataset.demo}
    print(json.dumps(result) if args.json else show_run(statistics, [split], dataset.demo))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--run", type=Path, help="a run's folder")
    what.add_argument("--predictions", type=Path, help="COCO or ActivityNet results")
    what.add_argument("--tables", type=Path, nargs="+", metavar="DIR", help="results folders to rebuild")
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
        parser.error("--predictions needs --references")
    else:
        result = score_files(args.predictions, args.references, args.protocol)
        extra = result["predictions_without_reference"]
        if extra:
            say(f"{extra} predictions have no reference and were left out.")
        text = show("scores", result, result["missing"], result["references_without_prediction"])
        print(json.dumps(result) if args.json else f"{text}\n{result['signature']}")


if __name__ == "__main__":
    run_command(main)
