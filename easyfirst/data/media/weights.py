"""Finding and loading a pretrained model, from a folder or from the Hugging Face hub."""

from __future__ import annotations

import importlib.util
import os
import re
from pathlib import Path
from typing import Any

import torch

from easyfirst.errors import UserError, require
from easyfirst.io import read_json


def cache_folder() -> Path:
    """For what can be fetched or computed again, so it may be deleted at any time."""
    return Path(os.environ.get("EASYFIRST_CACHE") or Path.home() / ".cache/easyfirst")


def model_name(name: str) -> str:
    """A local path made absolute, or a hub name. `resnet101` stands for torchvision's weights, as timm hosts them."""
    if Path(name).exists():
        return str(Path(name).resolve())
    return f"timm/{name}.tv_in1k" if re.fullmatch(r"(wide_)?resne\w+", name) else name


def weights_file(name: str) -> Path:
    """A model's safetensors file, from a local file or folder or from the Hugging Face hub."""
    for path in (Path(name), Path(name) / "model.safetensors"):
        if path.is_file():
            return path
    hub = require("huggingface_hub", "media")
    try:
        return Path(hub.hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # the hub client has many kinds, and they change between its releases
        remedy = "Check the name and the network, or give a folder that holds model.safetensors"
        raise UserError(f"cannot get the model {name} ({type(error).__name__}). {remedy}.") from None


def published_config(name: str) -> dict[str, Any]:
    """The model's config.json, or nothing if it has none or cannot be reached."""
    path = Path(name)
    if path.exists():
        file = (path if path.is_dir() else path.parent) / "config.json"
        return read_json(file) if file.is_file() else {}
    hub = require("huggingface_hub", "media")
    try:
        return read_json(Path(hub.hf_hub_download(name, "config.json")))
    except Exception:  # as above. Loading the weights gives the error, if they cannot be had either.
        return {}


def library(extra: str) -> Any:
    """Import transformers, without its loading bars and reports. `load_model` acts on what those would say."""
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"  # or it asks the hub to convert a model's pickled weights
    if importlib.util.find_spec("torchvision"):  # transformers imports it, and hides the cause if that fails
        try:
            importlib.import_module("torchvision")
        except (ImportError, RuntimeError) as error:
            raise UserError(
                f"torchvision does not import beside torch {torch.__version__} ({error}). "
                "Install it from the same index as torch, or uninstall it: only timm's models need it."
            ) from None
    transformers = require("transformers", extra)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def load_part(kind: str, name: str, extra: str, **options: Any) -> Any:
    """`kind` is one of transformers' classes. No code of the model's own repository is run."""
    loader = getattr(library(extra), kind)
    try:
        return loader.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError, ImportError, RuntimeError, require("safetensors", "media").SafetensorError) as error:
        cause = str(error).strip().splitlines()[0][:300]
        raise UserError(
            f"cannot load {name}: {cause} Check the name or folder, and run: bash setup_env.sh {extra}"
        ) from None


def load_model(kind: str, name: str, extra: str, device: torch.device, **options: Any) -> Any:
    """A frozen model in float32, from safetensors, of which no weight is left random.

    A classifier's checkpoint lacks its base model's pooler, which is then removed.
    """
    options |= {"use_safetensors": True, "dtype": torch.float32, "output_loading_info": True}
    model, loading = load_part(kind, name, extra, **options)
    missing = {key for key in loading["missing_keys"] if not key.endswith("num_batches_tracked")}
    if missing and all(key.startswith("pooler.") for key in missing):
        model.pooler = None
    elif missing:
        raise UserError(f"{name} lacks {len(missing)} of a {type(model).__name__}'s weights, such as {min(missing)}.")
    return model.to(device).eval().requires_grad_(False)
