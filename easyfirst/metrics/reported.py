"""The reported scores, from pycocoevalcap, under the three tokenisations in use. All are x100."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from easyfirst.data.text import UNSPACED, tokenise
from easyfirst.metrics import java
from easyfirst.metrics.validation import ngrams

PROTOCOLS = ("coco", "mart", "vltint")
METRICS = ("bleu1", "bleu4", "meteor", "rouge_l", "cider")
MISSING = "pycocoevalcap is not installed"
# A letter beyond ASCII, or an apostrophe inside a word where English has none.
_NOT_ENGLISH = re.compile(r"[^\W\x00-\x7f]|[a-z]['\u2019](?!(?:s|t|re|ve|ll|d|m|am|all|clock)\b)[a-z]", re.IGNORECASE)


@dataclass
class Scores:
    values: dict[str, float] = field(default_factory=dict)
    items: dict[str, list[Any]] = field(default_factory=dict)  # each item's part in a score, for intervals
    missing: dict[str, str] = field(default_factory=dict)  # why a score has no value
    retry: bool = False  # something is missing because of this machine, not because of the data
    own_words: bool = False  # the texts were first split as the models' training captions are

    def add(self, name: str, items: Sequence[float | None], value: float | None = None, why: str = "") -> None:
        """A score that is the mean of those items that have one, unless `value` says otherwise."""
        known = [item for item in items if item is not None]
        if known:
            self.values[name] = float(np.mean(known) if value is None else value)
            self.items[name] = [None if item is None else round(float(item), 2) for item in items]
        else:
            self.missing[name] = why

    def fail(self, names: Sequence[str], reason: str, retry: bool = True) -> Scores:
        self.missing |= dict.fromkeys(names, reason)
        self.retry |= retry
        return self

    def merge(self, other: Scores, suffix: str = "") -> None:
        for part in ("values", "items", "missing"):
            getattr(self, part).update({name + suffix: value for name, value in getattr(other, part).items()})
        self.retry |= other.retry
        self.own_words |= other.own_words


def available() -> bool:
    return importlib.util.find_spec("pycocoevalcap") is not None


def signature(protocol: str, references: Sequence[Sequence[str]]) -> str:
    version = importlib.metadata.version("pycocoevalcap") if available() else "absent"
    counts = sorted({len(item) for item in references})
    spread = f"{counts[0]}-{counts[-1]}" if len(counts) > 1 else counts[0]
    return f"pycocoevalcap:{version}|tokens:{protocol}|references:{spread}|items:{len(references)}"


def tokenised(texts: Sequence[str], protocol: str, reference: bool) -> list[str]:
    if protocol == "coco":
        return java.ptb_tokenise(tuple(texts))
    if protocol == "mart":
        return [" ".join(re.sub("[^A-Za-z]", " ", text).lower().split()) for text in texts]
    return [java.one_line(text.replace(".", " .") if reference else text).lower() for text in texts]


def _letters(texts: Sequence[str]) -> int:
    return sum(sum(map(str.isalpha, text)) for text in texts)


def _own_words(texts: Sequence[str], protocol: str) -> list[str]:
    return [" ".join(tokenise(text, punctuation=protocol != "coco")) for text in texts]


def _splits_otherwise(references: Sequence[str], kept: Sequence[str], protocol: str) -> bool:
    """Whether a model that wrote these very references, in its own tokens, would miss over 5% of them.

    `kept` is the references under the protocol. Only those that are not plain English count, so
    English scores stay those of the published scorers. French elisions are the usual cause.
    """
    foreign = [n for n, text in enumerate(references) if _NOT_ENGLISH.search(text)]
    if len(foreign) <= 0.05 * len(references):
        return False
    best = tokenised(_own_words([references[n] for n in foreign], protocol), protocol, False)
    return sum(ours != kept[n] for ours, n in zip(best, foreign, strict=True)) > 0.05 * len(references)


def diversity(paragraphs: Sequence[Sequence[str] | None]) -> Scores:
    """Div-2 and RE-4, over the videos that have a prediction. No n-gram crosses a sentence's end."""
    div2: list[float | None] = []
    re4: list[float | None] = []
    for paragraph in paragraphs:
        plain = [text.lower().removesuffix(".").rstrip(" ").replace(",", " ") for text in paragraph or ()]
        sentences = [re.sub(" +", " ", text).split(" ") for text in plain]
        words, pairs, fours = ([gram for s in sentences for gram in ngrams(s, n)] for n in (1, 2, 4))
        div2.append(None if paragraph is None else 100 * len(set(pairs)) / max(len(words), 1))
        re4.append(None if paragraph is None else 100 * (len(fours) - len(set(fours))) / max(len(fours), 1))
    scores = Scores()
    scores.add("div2", div2)
    scores.add("re4", re4)
    return scores


class Scorer:
    """Use it in a `with` block, which ends METEOR's process."""

    def __init__(self, meteor: bool = True) -> None:
        self.meteor = java.Meteor()
        self.with_meteor = meteor

    def __enter__(self) -> Scorer:
        return self

    def __exit__(self, *exception: object) -> None:
        self.meteor.close()

    def __call__(self, predictions: Sequence[str], references: Sequence[Sequence[str]], protocol: str) -> Scores:
        """Never raises for a scorer's failure: the score is missing, with the reason."""
        scores = Scores()
        flat = [text for item in references for text in item]
        if not available():
            return scores.fail(METRICS, MISSING)
        from pycocoevalcap.bleu.bleu_scorer import BleuScorer
        from pycocoevalcap.cider.cider import Cider
        from pycocoevalcap.rouge.rouge import Rouge

        if len(re.findall(f"[{UNSPACED}]", "".join(flat))) > 0.2 * _letters(flat):  # else a sentence would be one word
            flat, predictions = (
                [re.sub(f"[{UNSPACED}]", r" \g<0> ", text) for text in part] for part in (flat, predictions)
            )
        try:
            kept = tokenised(flat, protocol, True)
            scores.own_words = _splits_otherwise(flat, kept, protocol)
            if scores.own_words:
                kept = tokenised(_own_words(flat, protocol), protocol, False)
                predictions = _own_words(predictions, protocol)
            guesses = tokenised(predictions, protocol, False)
        except java.JavaError as error:
            return scores.fail(METRICS, str(error))
        if _letters(kept) <= 0.8 * _letters(flat):
            return scores.fail(METRICS, f"the {protocol} tokenisation drops these references' letters", retry=False)
        each = iter(kept)
        theirs = {i: [next(each) for _ in item] for i, item in enumerate(references)}
        ours = {i: [text] for i, text in enumerate(guesses)}

        bleu = BleuScorer(n=4)
        for i in ours:
            bleu += (ours[i][0], theirs[i])
        totals, _ = bleu.compute_score(option="closest")
        scores.values |= {"bleu1": 100 * totals[0], "bleu4": 100 * totals[3]}
        scores.items["bleu"] = [
            [c["testlen"], min(c["reflen"], key=lambda n: (abs(n - c["testlen"]), n)), *c["correct"]]
            for c in bleu.ctest
        ]
        for name, compute in (
            ("meteor", self.meteor),
            ("rouge_l", Rouge().compute_score),
            ("cider", Cider().compute_score),
        ):
            if name == "meteor" and not self.with_meteor:
                continue
            if name == "cider" and len(ours) < 2:
                scores.fail(
                    [name], "CIDEr weighs words by their rarity across items, so it needs two or more", retry=False
                )
                continue
            try:
                value, items = compute(theirs, ours)
                scores.add(name, [100 * item for item in items], 100 * value)
            except java.JavaError as error:
                scores.fail([name], str(error))
        return scores
