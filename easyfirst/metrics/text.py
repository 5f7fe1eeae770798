"""The text metrics, from pycocoevalcap. Each takes a Corpus, and returns the score and each item's part in it, x100."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from easyfirst.metrics import java

Result = tuple[float, Sequence[Any]]


class Undefined(Exception):
    """A metric has no value on these data. The message says why."""


@dataclass
class Corpus:
    """Tokenised texts, in lower case and with a space between words: a prediction and some references for each item."""

    predictions: list[str]
    references: list[list[str]]
    meteor: java.Meteor

    @functools.cached_property
    def bleu(self) -> tuple[list[float], list[list[int]]]:
        """Compute BLEU-1 to BLEU-4 together, with each item's counts as bleu.py takes them."""
        from pycocoevalcap.bleu.bleu_scorer import BleuScorer

        scorer = BleuScorer(n=4)
        for item in zip(self.predictions, self.references, strict=True):
            scorer += item
        scores, _ = scorer.compute_score(option="closest")
        counts = []
        for item in scorer.ctest:
            length = item["testlen"]
            _, closest = min((abs(n - length), n) for n in item["reflen"])
            counts.append([length, closest, *item["correct"]])
        return scores, counts


def _pycocoevalcap(compute_score: Any, corpus: Corpus) -> Result:
    predictions = {i: [text] for i, text in enumerate(corpus.predictions)}
    score, items = compute_score(dict(enumerate(corpus.references)), predictions)
    return 100 * score, [100 * item for item in items]


def bleu(corpus: Corpus, n: int) -> Result:
    scores, counts = corpus.bleu
    return 100 * scores[n - 1], counts


def meteor(corpus: Corpus) -> Result:
    return _pycocoevalcap(corpus.meteor, corpus)


def rouge_l(corpus: Corpus) -> Result:
    from pycocoevalcap.rouge.rouge import Rouge

    return _pycocoevalcap(Rouge().compute_score, corpus)


def cider(corpus: Corpus) -> Result:
    from pycocoevalcap.cider.cider import Cider

    if len(corpus.predictions) < 2:
        raise Undefined("CIDEr weighs words by their rarity across items, so it needs two or more")
    return _pycocoevalcap(Cider().compute_score, corpus)
