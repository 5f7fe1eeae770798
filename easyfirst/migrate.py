"""Turning what earlier releases stored into today's forms. No other file knows of them."""

from __future__ import annotations

from typing import Any


def model_arguments(model: str, stored: dict[str, Any]) -> dict[str, Any]:
    """Translate a format 1 checkpoint's constructor arguments."""
    if ":" in model:
        return stored
    arguments = {name: value for name, value in stored.items() if name != "plain"}
    if "max_length" in arguments:
        arguments["max_words"] = max(arguments["max_words"], arguments.pop("max_length") - (model != "adv_inf"))
    if model in ("vanilla", "xl", "xlrg"):
        arguments.setdefault("corrected", False)
    if model == "mart":
        arguments.pop("corrected", None)
    return arguments
