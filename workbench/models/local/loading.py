"""Finding a model's files, and loading them as suits this machine."""

from __future__ import annotations

import sys
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import HfApi, snapshot_download
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
from transformers import AutoModelForCausalLM, AutoTokenizer

from workbench.errors import RunStopped

_NEEDED = ("*.json", "*.jinja", "*.safetensors", "merges.txt", "tokenizer.model")


def load(source: str) -> tuple[Any, Any]:
    """The model and its tokenizer. A model that is on disk already needs no network."""
    try:
        return _read(source)
    except (OSError, HFValidationError):
        if Path(source).is_dir():
            raise
    _download(source)
    return _read(source)


def _read(source: str) -> tuple[Any, Any]:
    safely = {"local_files_only": True, "trust_remote_code": False}
    device, dtype = _hardware()
    model = AutoModelForCausalLM.from_pretrained(
        source, dtype=dtype, use_safetensors=True, **safely
    )
    tokenizer = AutoTokenizer.from_pretrained(source, **safely)
    if not tokenizer.chat_template:
        raise RunStopped(
            f'"{source}" has no chat template, so it is not a chat model. '
            'Choose one that is: its name often ends in "-Instruct".'
        )
    return model.to(device).eval(), tokenizer


def _hardware() -> tuple[str, torch.dtype]:
    """Where bfloat16 is only emulated, it is several times slower than the alternative."""
    if torch.cuda.is_available():
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return "cuda", torch.bfloat16 if native else torch.float16
    if torch.backends.mps.is_available():
        return "mps", torch.float16
    return "cpu", torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def _download(model_id: str) -> None:
    try:
        listed = HfApi().model_info(model_id, files_metadata=True).siblings or []
        files = {
            file.rfilename: file.size or 0
            for file in listed
            if "/" not in file.rfilename and any(fnmatch(file.rfilename, p) for p in _NEEDED)
        }
        if not any(name.endswith(".safetensors") for name in files):
            raise RunStopped(
                f'"{model_id}" has no .safetensors weights, and no other kind is loaded. '
                "Choose a model that has them."
            )
        print(
            f"Downloading {model_id} ({sum(files.values()) / 1e9:.1f} GB) from Hugging Face. "
            "This happens once.",
            file=sys.stderr,
        )
        snapshot_download(model_id, allow_patterns=list(files))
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
