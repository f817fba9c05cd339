"""Models that take images. They answer one request at a time."""

from __future__ import annotations

import base64
import io
from typing import Any

import torch

from workbench.models.backend import Refused
from workbench.models.local.batch import Batch
from workbench.models.local.chat import ChatFormat
from workbench.models.local.network import PlainNetwork, Work
from workbench.records import Message


class VisionBatch(Batch):
    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor.tokenizer)
        self._chat = chat = _VisionFormat(processor)
        self._network = _VisionNetwork(model, chat)
        self._pass_tokens = self._context  # An image and its tokens must go in together.


class _VisionFormat(ChatFormat):
    def __init__(self, processor: Any) -> None:
        super().__init__(processor.tokenizer)
        self._processor = processor
        self.pixels: dict[str, torch.Tensor] = {}
        """Those of the latest prompt."""

    def prompt(self, messages: list[Message], tools: list[Any], must_call: bool) -> list[int]:
        images = [
            _open_image(part) for message in messages for part in _parts(message) if _is_image(part)
        ]
        self.pixels = {}
        if not images:
            return super().prompt(messages, tools, must_call)
        if tools:
            raise Refused("A local model takes images or tools, but not both at once.")
        turns = [{"role": m["role"], "content": [*map(self._plain, _parts(m))]} for m in messages]
        text = self._processor.apply_chat_template(turns, add_generation_prompt=True)
        # Split into tiles, an image would take over ten times as long.
        made = self._processor(
            text=text,
            images=images,
            do_image_splitting=False,
            add_special_tokens=False,
            return_tensors="pt",
        )
        self.pixels = {name: value for name, value in made.items() if name.startswith("pixel")}
        return made["input_ids"][0].tolist()

    def _plain(self, part: dict[str, Any]) -> dict[str, Any]:
        if _is_image(part):
            return {"type": "image"}
        return {"type": "text", "text": self._escape_control_tokens(part.get("text", ""))}


class _VisionNetwork(PlainNetwork):
    def __init__(self, model: Any, chat: _VisionFormat) -> None:
        super().__init__(model)
        self._chat = chat

    def run(self, work: Work, **given: Any) -> torch.Tensor:
        pixels, self._chat.pixels = self._chat.pixels, {}
        given = {name: value.to(self._model.device) for name, value in pixels.items()}
        return super().run(work, logits_to_keep=1, **given)


def _parts(message: Message) -> list[dict[str, Any]]:
    content = message.get("content") or ""
    listed = content if isinstance(content, list) else [content]
    return [{"text": part} if isinstance(part, str) else part for part in listed]


def _is_image(part: dict[str, Any]) -> bool:
    return part.get("type") == "image_url"


def _open_image(part: dict[str, Any]) -> Any:
    from PIL import Image

    head, _, encoded = part["image_url"]["url"].partition(";base64,")
    if not head.startswith("data:image/"):
        raise Refused("A local model fetches nothing. Give each image as a data: URL.")
    content = io.BytesIO(base64.b64decode(encoded))
    return Image.open(content, formats=("PNG", "JPEG", "WEBP", "GIF")).convert("RGB")
