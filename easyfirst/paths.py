"""Where the scripts, configs and bundled captioner are: in the checkout, or in the wheel's easyfirst/flat."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
SCRIPTS = (PACKAGE / "flat" / "train.py").resolve().parent
CONFIGS = SCRIPTS / "configs"
PRETRAINED = SCRIPTS / "pretrained"
