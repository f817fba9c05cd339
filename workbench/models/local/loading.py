"""Finding a model's files, and loading them as suits this machine."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatch
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import get_hf_file_metadata, hf_hub_url, model_info, snapshot_download
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSequenceClassification,
    AutoTokenizer,
)
from transformers.utils import cached_file, logging

from workbench.errors import RunStopped, missing_extra
from workbench.models.local.quantizing import read_quantized

_SAFELY: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
_MODEL_FILES = ("*.json", "*.jinja", "model*.safetensors", "merges.txt", "tokenizer.model")
VISION_MODELS = ("idefics3",)
"""Architectures that are given images, such as SmolVLM's. They have a processor for a tokenizer."""

_reading = threading.Lock()
"""While it reads a model, transformers changes global state that another read would trip on."""


def load(source: str, read: Callable[[str], tuple[Any, Any]] | None = None) -> tuple[Any, Any]:
    """A chat model and its tokenizer, or what `read` gives. One on disk needs no network."""
    read = read or read_chat
    try:
        with _reading:
            return read(source)
    except (OSError, HFValidationError):
        if Path(source).is_dir():
            raise
    except ValueError as error:
        if "trust_remote_code" not in str(error):
            raise
        raise RunStopped(
            f'"{source}" needs code of its own, which is never run. Update transformers, '
            "or serve the model yourself and use it as an endpoint."
        ) from error
    _download(source)
    with _reading:
        return read(source)


def read_chat(source: str, quantize: bool | None = None) -> tuple[Any, Any]:
    models, tokenizers = AutoModelForCausalLM, AutoTokenizer
    if AutoConfig.from_pretrained(source, **_SAFELY).model_type in VISION_MODELS:
        if not find_spec("PIL"):
            raise missing_extra("slides", "A model that takes images")
        from transformers import AutoModelForImageTextToText, AutoProcessor

        models, tokenizers = AutoModelForImageTextToText, AutoProcessor
    model = _read_model(models, source, quantize)
    tokenizer = tokenizers.from_pretrained(source, **_SAFELY)
    if not tokenizer.chat_template:
        raise RunStopped(
            f'"{source}" has no chat template, so it is not a chat model. '
            'Choose one that is: its name often ends in "-Instruct".'
        )
    return model, tokenizer


def read_judge(source: str, quantize: bool | None = None) -> tuple[Any, Any]:
    labels = AutoConfig.from_pretrained(source, **_SAFELY).id2label.values()
    if "entailment" not in map(str.lower, labels):
        raise RunStopped(
            f'"{source}" has no label "entailment", so it can\'t be a local-judge. Choose a model '
            f'for natural language inference (NLI). A chat model goes by "local:{source}".'
        )
    model = _read_model(AutoModelForSequenceClassification, source, quantize)
    return model, AutoTokenizer.from_pretrained(source, **_SAFELY)


def _read_model(models: Any, source: str, quantize: bool | None) -> Any:
    device, dtype = hardware()
    if device == "cpu" and quantize is not False:
        folder = Path(cached_file(source, "config.json", local_files_only=True) or source).parent
        if model := read_quantized(models, folder, always=bool(quantize)):
            return model
    with no_progress_bars():
        model = models.from_pretrained(source, dtype=dtype, use_safetensors=True, **_SAFELY)
    return model.to(device).eval()


@contextmanager
def no_progress_bars() -> Iterator[None]:
    """The bar for reading weights would break into the run's own."""
    shown = logging.is_progress_bar_enabled()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        if shown:
            logging.enable_progress_bar()


def hardware() -> tuple[str, torch.dtype]:
    """Where bfloat16 is only emulated, it is several times slower than the alternative."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "cuda", torch.bfloat16 if native else torch.float16
    if torch.backends.mps.is_available():
        return "mps", torch.float16
    return "cpu", torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def _download(model_id: str) -> None:
    try:
        listed = [file.rfilename for file in model_info(model_id).siblings or ()]
        files = [f for f in listed if "/" not in f and any(fnmatch(f, p) for p in _MODEL_FILES)]
        if not (weights := [name for name in files if name.endswith(".safetensors")]):
            raise RunStopped(
                f'"{model_id}" has no .safetensors weights, and no other kind is loaded. '
                "Choose a model that has them."
            )
        size = sum(get_hf_file_metadata(hf_hub_url(model_id, name)).size or 0 for name in weights)
        print(
            f"Downloading {model_id} ({size / 1e9:.1f} GB) from Hugging Face. This happens once.",
            file=sys.stderr,
        )
        snapshot_download(model_id, allow_patterns=files)
    except RunStopped:
        raise
    except GatedRepoError as error:
        raise RunStopped(
            f'"{model_id}" is gated. Accept its terms at https://huggingface.co/{model_id}, '
            "then run: hf auth login"
        ) from error
    except (RepositoryNotFoundError, HFValidationError) as error:
        raise RunStopped(
            f'"{model_id}" is neither a folder nor a model on Hugging Face. Check the spelling: '
            'an id reads "OWNER/NAME". For a private model, run: hf auth login'
        ) from error
    except Exception as error:
        raise RunStopped(
            f'"{model_id}" is not a folder, and could not be downloaded from Hugging Face. '
            f"Check the spelling, the connection and the free disk space. ({error})"
        ) from error
