"""Features from raw images and videos. A dataset records its recipe, and caption.py follows the same one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from easyfirst.data.media.decoding import read_frames, read_image
from easyfirst.data.media.weights import weights_file
from easyfirst.data.readers.video_features import MAX_PEOPLE, timed_rows
from easyfirst.data.writer import Item, Skip
from easyfirst.errors import UserError, need
from easyfirst.files import Array, file_digest

PERSON_THRESHOLD = 0.7


def _pretrained(kind: str, name: str, device: torch.device) -> Any:
    try:
        options = {"use_safetensors": True} if kind.startswith(("AutoModel", "CLIPModel")) else {}
        loaded = getattr(need("transformers", "video"), kind).from_pretrained(name, **options)
    except (OSError, ValueError, ImportError) as error:
        remedy = "Check the name or folder, and run: bash setup_env.sh video"
        raise UserError(f"cannot load {name}: {str(error).strip().splitlines()[0]} {remedy}.") from None
    return loaded.to(device).eval() if options else loaded


class _Clip:
    def __init__(self, name: str, device: torch.device) -> None:
        self.model, self.processor = (_pretrained(kind, name, device) for kind in ("CLIPModel", "CLIPProcessor"))

    def texts(self, texts: Sequence[str]) -> Tensor:
        parts = []
        limit = self.model.config.text_config.max_position_embeddings
        for start in range(0, len(texts), 256):
            inputs = self.processor.tokenizer(
                list(texts[start : start + 256]), padding=True, truncation=True, max_length=limit, return_tensors="pt"
            ).to(self.model.device)
            parts.append(self.model.text_projection(self.model.text_model(inputs.input_ids, inputs.attention_mask)[1]))
        return torch.cat(parts)

    def image(self, image: Any) -> Tensor:
        pixels = self.processor.image_processor(image, return_tensors="pt").pixel_values.to(self.model.device)
        return self.model.visual_projection(self.model.vision_model(pixels)[1])[0]


class Extractor:
    """Follows a recipe: `model`, `resize`, `longest_side`, and for videos `rate`, `detector`, `clip` and `words`.

    Pictures go through one at a time, so a feature never depends on its neighbours in a batch.
    """

    def __init__(
        self, recipe: dict[str, Any], resnet: Callable[[Mapping[str, Tensor]], nn.Module], device: torch.device
    ) -> None:
        path = weights_file(recipe["model"])
        safetensors = need("safetensors.torch", "media")
        self.recipe = recipe
        self.device = device
        checksum = file_digest(path)[:16]
        if recipe.setdefault("weights", checksum) != checksum:
            raise UserError(f"the weights of {recipe['model']} are no longer those that made the training features.")
        try:
            self.resnet = resnet(safetensors.load_file(path)).to(device)
        except (KeyError, RuntimeError, need("safetensors", "media").SafetensorError) as error:
            raise UserError(
                f"{recipe['model']} is not a plain ResNet in timm's safetensors layout ({error})."
            ) from None
        self.clip = _Clip(recipe["clip"], device) if recipe.get("clip") else None
        kinds = ("AutoImageProcessor", "AutoModelForObjectDetection") if recipe.get("detector") else ()
        self.detector = [_pretrained(kind, recipe["detector"], device) for kind in kinds]

    def _encode(self, image: Any, size: int) -> Array:
        if size:
            image = image.resize((size, size))  # bicubic
        elif max(image.size) > self.recipe["longest_side"]:
            longest = self.recipe["longest_side"]
            image = image.resize(tuple(max(1, round(side * longest / max(image.size))) for side in image.size))
        pixels = torch.from_numpy(np.array(image)).to(self.device).permute(2, 0, 1)[None] / 255
        return self.resnet(pixels).cpu().numpy()

    def _people(self, image: Any) -> list[Array]:
        processor, model = self.detector
        outputs = model(**processor(images=image, return_tensors="pt").to(self.device))
        found = processor.post_process_object_detection(outputs, PERSON_THRESHOLD, [image.size[::-1]])[0]
        order = found["scores"].argsort(descending=True)
        boxes = [
            found["boxes"][i].tolist() for i in order if model.config.id2label[int(found["labels"][i])] == "person"
        ]
        crops = [image.crop((x0, y0, max(x1, x0 + 2), max(y1, y0 + 2))) for x0, y0, x1, y1 in boxes[:MAX_PEOPLE]]
        return [self._encode(crop, self.recipe["resize"] or 224) for crop in crops]

    @cached_property
    def _candidates(self) -> Tensor:
        assert self.clip is not None
        return F.normalize(self.clip.texts(self.recipe["words"]), dim=1)

    @torch.no_grad()
    def __call__(self, item: Item) -> dict[str, Any]:
        if item.file is None or not item.file.is_file():
            raise Skip("whose file is missing")
        if "rate" not in self.recipe:
            image = read_image(item.file)
            return {"features": self._encode(image, self.recipe["resize"]), "notes": image.info.get("notes", [])}
        rows = []
        people = []
        words = []
        for frame in read_frames(item.file, self.recipe["rate"]):
            rows.append(self._encode(frame, self.recipe["resize"]))
            if self.detector:
                people.append(self._people(frame))
            if self.clip:
                order = (self._candidates @ self.clip.image(frame)).argsort(descending=True)
                words.append([self.recipe["words"][i] for i in order[:35].tolist()])
        arrays = timed_rows(item, np.concatenate(rows), 1 / self.recipe["rate"])
        if self.detector:
            everyone = np.concatenate([rows[0][:0], *(person for row in people for person in row)])
            arrays |= {"people": everyone, "people_per_row": [len(row) for row in people]}
        if self.clip:
            vectors = self.clip.texts(item.captions).cpu().numpy()
            arrays |= {"scene_words": words, "word_spans": arrays["spans"], "sentence_vectors": vectors}
        return arrays

    @torch.no_grad()
    def write_word_vectors(self, folder: Path, words: list[str]) -> None:
        if self.clip:
            np.savez(folder / "word_vectors.npz", words=np.array(words), vectors=self.clip.texts(words).cpu().numpy())
