"""The plumbing that easyfirst's scripts share."""

__version__ = "0.1.0"
