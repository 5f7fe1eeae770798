"""Sentences become scores."""

from easyfirst.metrics.registry import TEXT_METRICS as METRICS
from easyfirst.metrics.reported import MISSING, Scorer, Scores, available
from easyfirst.metrics.tokenisation import PROTOCOLS, tokenised

__all__ = ["METRICS", "MISSING", "PROTOCOLS", "Scorer", "Scores", "available", "tokenised"]
