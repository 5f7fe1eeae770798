"""A run's predictions, and the measures that need its model."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from easyfirst.config import Config
from easyfirst.data.batches import Examples
from easyfirst.data.dataset import Dataset
from easyfirst.io import write_json
from easyfirst.metrics.reported import Scores
from easyfirst.runs import measures
from easyfirst.runs.folder import Run
from easyfirst.runs.splits import splits_of
from easyfirst.runs.trained_model import TrainedModel


def _predictions(trained: TrainedModel, examples: Examples) -> Any:
    """Decode into COCO's results format, or for videos ActivityNet's."""
    records = map(examples.dataset.record, examples.items)
    pairs = list(zip(records, trained.describe(examples), strict=True))
    if not examples.video:
        return [{"image_id": record["id"], "caption": sentences[0]} for record, sentences in pairs]
    results = {}
    for record, sentences in pairs:
        events = sorted(zip(record["timestamps"], sentences, strict=False), key=lambda event: event[0][0])
        timed = [{"sentence": text, "timestamp": span} for span, text in events]
        results[record["id"]] = [{"sentence": text} for text in sentences] if trained.writes_paragraphs else timed
    return {"version": "VERSION 1.0", "external_data": {"used": False, "details": ""}, "results": results}


def decode(run: Run, config: Config, dataset: Dataset, splits: tuple[str, ...]) -> None:
    """Decode those of the splits that today's code has not yet decoded with this config's decoding keys."""
    decoded = run.decoded(config)
    if not decoded.lacking(splits):
        return
    dataset.verify()
    trained = TrainedModel.load(run, config.runtime.device, config.model.name, config)
    keys = config.decoding
    most_events = keys.max_events_decoded if dataset.has_events else 0
    rank = measures.ranker(trained, dataset) if keys.retrieval else None
    for split in decoded.lacking(splits):
        examples = trained.examples(dataset, splits_of(config, dataset).items(split), most_events)
        write_json(decoded.predictions(split), _predictions(trained, examples), None)
        scores = Scores()
        if rank:
            rank(split, scores)
        if keys.opposites:
            measures.opposites(trained, scores)
        if keys.scene_use:
            measures.scene_use(trained, examples, scores)
        write_json(decoded.measures(split), asdict(scores), None)
