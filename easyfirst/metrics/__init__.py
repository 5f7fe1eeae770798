"""Stage 2: sentences become scores."""

from easyfirst.metrics.reported import (
    METRICS,
    MISSING,
    PROTOCOLS,
    Scorer,
    Scores,
    available,
    diversity,
    signature,
    tokenised,
)

__all__ = ["METRICS", "MISSING", "PROTOCOLS", "Scorer", "Scores", "available", "diversity", "signature", "tokenised"]
