"""Finding a pretrained model's weights, in a folder or on the Hugging Face hub."""

from __future__ import annotations

import re
from pathlib import Path

from easyfirst.errors import UserError, need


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
    hub = need("huggingface_hub", "media")
    try:
        return Path(hub.hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # the hub client has many kinds, and they change between its releases
        remedy = "Check the name and the network, or give a folder that holds model.safetensors"
        raise UserError(f"cannot get the model {name} ({type(error).__name__}). {remedy}.") from None
