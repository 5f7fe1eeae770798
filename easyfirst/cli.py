"""The installed `easyfirst` command, which runs the flat scripts from inside the package."""

from __future__ import annotations

import os
import sys

from easyfirst import __version__
from easyfirst.errors import unknown
from easyfirst.paths import SCRIPTS

COMMANDS = {
    "run-all": "sweep.py",
    "sweep": "sweep.py",
    "train": "train.py",
    "evaluate": "evaluate.py",
    "prepare-data": "prepare_data.py",
    "caption": "caption.py",
    "concreteness": "concreteness.py",
}


def main() -> None:
    name, *arguments = sys.argv[1:] or ["--help"]
    if name in COMMANDS:
        os.execv(sys.executable, [sys.executable, str(SCRIPTS / COMMANDS[name]), *arguments])
    elif name == "--version":
        print(__version__)
    elif name in ("-h", "--help"):
        print(f"usage: easyfirst {{{','.join(COMMANDS)}}} ...\nEach command has its own --help.")
    else:
        sys.exit(f"error: {unknown('command', name, COMMANDS)}")
