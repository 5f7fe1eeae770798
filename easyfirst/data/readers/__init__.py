"""Readers of public and users' files. Those of datasets return a `writer.Source`."""
