"""Sentences become scores."""
