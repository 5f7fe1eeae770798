"""The other captioners, one file for each system.

They are built from models.py's blocks and follow its conventions, so they share its tokens, losses,
training loop and curricula. A model of your own can start from `SimpleCaptioner`.
"""

from easyfirst.flat.baselines.simple import SimpleCaptioner

__all__ = ["SimpleCaptioner"]
