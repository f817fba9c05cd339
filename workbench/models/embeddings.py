"""The meanings of short texts as vectors, from a small multilingual model on this machine."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from typing import Any

import numpy as np

DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_BATCH = 32


def embedding_model() -> str | None:
    """Return the model's id or folder, or None if it is turned off or `local` is not installed."""
    name = os.environ.get("WORKBENCH_EMBEDDING_MODEL", "").strip() or DEFAULT_MODEL
    is_on = name.lower() != "none" and find_spec("torch") and find_spec("transformers")
    return name if is_on else None


def embed(name: str, texts: Sequence[str]) -> np.ndarray:
    """Return one row of unit length a text: the mean over its tokens, of which 512 are read."""
    import torch

    model, tokenizer = _loaded(name)
    order, parts = np.argsort([len(text) for text in texts], kind="stable"), []
    for start in range(0, len(texts), _BATCH):
        batch = [texts[number] for number in order[start : start + _BATCH]]
        given = tokenizer(batch, padding=True, truncation=True, max_length=512, return_tensors="pt")
        with torch.inference_mode():
            states = model(**given).last_hidden_state * given["attention_mask"][..., None]
            parts.append(torch.nn.functional.normalize(states.sum(dim=1)).numpy())
    return np.concatenate(parts)[np.argsort(order)].astype(float)


@cache
def _loaded(name: str) -> tuple[Any, Any]:
    from transformers import AutoModel, AutoTokenizer

    from workbench.models.local.loading import load, no_progress_bars

    def read(source: str) -> tuple[Any, Any]:
        safely = {"local_files_only": True, "trust_remote_code": False}
        with no_progress_bars():
            model = AutoModel.from_pretrained(source, use_safetensors=True, **safely)
        return model.float().eval(), AutoTokenizer.from_pretrained(source, **safely)

    return load(name, read)
