"""Speech models in this process. They run one at a time, so that none slows another's timing."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from workbench.agents.base import AgentFailed
from workbench.errors import InputError, RunStopped, WorkbenchError, missing_extra
from workbench.media.audio import RATE, Sound

T = TypeVar("T")

MAX_LOADED_MODELS = 6
PIPER_VOICES = "rhasspy/piper-voices"

_model_thread = ThreadPoolExecutor(1, "workbench-speech")
_PIPER_NAME = re.compile(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)")


async def run_serially(work: Callable[[], T]) -> T:
    return await asyncio.wrap_future(_model_thread.submit(work))


def require(module: str, extra: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise missing_extra(extra, purpose)


class HubRecogniser:
    """Whisper, or a model with a CTC head such as wav2vec2."""

    def __init__(self, source: str) -> None:
        from workbench.models.local.loading import load

        self.source = source
        self.model, self.processor = load(source, self._read)
        self.transcribe(Sound(np.zeros(RATE, np.float32)), None)  # The first call is slow.

    @staticmethod
    def _read(source: str) -> tuple[Any, Any]:
        import torch
        import transformers

        from workbench.models.local.loading import hardware, no_progress_bars

        safely = {"local_files_only": True, "trust_remote_code": False}
        is_whisper = (
            transformers.AutoConfig.from_pretrained(source, **safely).model_type == "whisper"
        )
        kind = (
            transformers.AutoModelForSpeechSeq2Seq if is_whisper else transformers.AutoModelForCTC
        )
        with no_progress_bars():
            model = _quietly(
                kind.from_pretrained, source, dtype=torch.float32, use_safetensors=True, **safely
            )
        processor = transformers.AutoProcessor.from_pretrained(source, **safely)
        return model.to(hardware()[0]).eval(), processor

    def transcribe(self, sound: Sound, language: str | None) -> str:
        import torch

        samples = np.pad(sound.samples, (0, max(0, RATE // 10 - len(sound.samples))))
        given = self.processor(samples, sampling_rate=RATE, return_tensors="pt").to(
            self.model.device
        )
        with torch.inference_mode():
            if self.model.config.model_type != "whisper":
                return self.processor.batch_decode(self.model(**given).logits.argmax(-1))[0]
            tokens = _quietly(self.model.generate, **given, **self._whisper_options(language))
        return _quietly(self.processor.batch_decode, tokens, skip_special_tokens=True)[0]

    def _whisper_options(self, language: str | None) -> dict[str, Any]:
        settings = self.model.generation_config
        if not getattr(settings, "is_multilingual", False):
            return {}
        if language and f"<|{language}|>" not in settings.lang_to_id:
            raise AgentFailed(f'{self.source} does not know the language "{language}".')
        return {"task": "transcribe", "language": language}


def _quietly(function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Call a function of transformers without its warnings, which no user can act on."""
    from transformers.utils import logging

    level = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        return function(*args, **kwargs)
    finally:
        logging.set_verbosity(level)


@lru_cache(MAX_LOADED_MODELS)
def hub_recogniser(source: str) -> HubRecogniser:
    try:
        return HubRecogniser(source)
    except WorkbenchError:
        raise
    except Exception as error:
        raise RunStopped(
            f'"{source}" could not be loaded as a speech recogniser. Expected Whisper, or a CTC '
            f"model such as wav2vec2. ({str(error)[:200]})"
        ) from error


def check_piper_name(name: str) -> None:
    if not (_PIPER_NAME.fullmatch(name) or Path(name).expanduser().is_file()):
        raise InputError(
            f'"{name}" is neither an .onnx file nor the name of a Piper voice, such as '
            '"en_US-ljspeech-medium".'
        )


@lru_cache(MAX_LOADED_MODELS)
def piper_voice(name: str) -> Any:
    from piper import PiperVoice

    try:
        path = Path(name).expanduser()
        if path.is_file():
            loaded = PiperVoice.load(path)
        else:
            loaded = PiperVoice.load(_piper_file(name, ".onnx"), _piper_file(name, ".onnx.json"))
    except Exception as error:
        raise RunStopped(
            f'The Piper voice "{name}" could not be loaded. Check the connection, and its name '
            f"against https://huggingface.co/{PIPER_VOICES}. ({str(error)[:200]})"
        ) from error
    list(loaded.synthesize("a"))  # The first call is slow.
    return loaded


def _piper_file(name: str, ending: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    file = _PIPER_NAME.sub(r"\2/\1/\3/\4/\g<0>", name) + ending
    cached = try_to_load_from_cache(PIPER_VOICES, file)
    return Path(cached if isinstance(cached, str) else hf_hub_download(PIPER_VOICES, file))


def piper_sentences(name: str, text: str, params: dict[str, Any]) -> Iterator[Sound]:
    from piper import SynthesisConfig

    for chunk in piper_voice(name).synthesize(text, SynthesisConfig(**params)):
        yield Sound(chunk.audio_float_array, chunk.sample_rate)
