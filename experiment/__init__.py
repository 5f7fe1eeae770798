"""From a config to its model and its curriculum.

This is the one place that knows models and curricula by name. It joins the files that stand
alone (models.py, curricula.py, concreteness.py) to the plumbing in easyfirst/.
"""

from easyfirst.data.opening import open_data
from easyfirst.devices import choose_device
from experiment.catalogue import MODELS, check, entry
from experiment.curriculum import build_curriculum, noise_unit
from experiment.difficulties import DIFFICULTIES, word_scores
from experiment.idle import effective, idle_notices
from experiment.learner import Learner
from experiment.report_samples import samples
from experiment.second_stages import build_second_stage

__all__ = [
    "DIFFICULTIES",
    "MODELS",
    "Learner",
    "build_curriculum",
    "build_second_stage",
    "check",
    "choose_device",
    "effective",
    "entry",
    "idle_notices",
    "noise_unit",
    "open_data",
    "samples",
    "word_scores",
]
