"""Stage 3: one run on disk. Its identity, its folder, its checkpoints and its scores."""

from easyfirst.devices import cores, hardware
from easyfirst.runs.checkpoints import FORMAT, load_checkpoint, save_checkpoint
from easyfirst.runs.folder import Run
from easyfirst.runs.names import identity, run_name
from easyfirst.runs.versions import provenance

__all__ = [
    "FORMAT",
    "Run",
    "cores",
    "hardware",
    "identity",
    "load_checkpoint",
    "provenance",
    "run_name",
    "save_checkpoint",
]
