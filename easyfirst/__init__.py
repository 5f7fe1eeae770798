"""The plumbing that easyfirst's scripts share."""

import sys

from easyfirst.moved import Aliases

__version__ = "0.1.0"

sys.meta_path.insert(0, Aliases())
