"""Audio files of any common format as mono samples, and samples as WAV."""

from __future__ import annotations

import io
import wave
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.errors import InputError, missing_extra

if TYPE_CHECKING:  # Every run imports this module, and most never need NumPy.
    import numpy as np

RATE = 16_000
MAX_SECONDS = 3600
AUDIO_TYPES = {
    **{".wav": "audio/wav", ".flac": "audio/flac", ".mp3": "audio/mpeg", ".aac": "audio/aac"},
    **{".ogg": "audio/ogg", ".opus": "audio/ogg", ".m4a": "audio/mp4", ".webm": "audio/webm"},
}
# FFmpeg's names for those formats. It reads playlists too, which could name any file or address.
_SUFFIXES = {"mov": ".m4a", "matroska": ".webm"} | {
    name: f".{name}" for name in ("wav", "flac", "mp3", "aac", "ogg")
}
# Left to itself, it spends longer probing a WAV file for another codec than decoding it.
_OPTIONS = {"format_whitelist": ",".join(_SUFFIXES), "max_probe_packets": "1"}


class Sound(NamedTuple):
    samples: np.ndarray
    """Mono, as 32-bit floats from -1 to 1."""
    rate: int = RATE
    suffix: str = ".wav"
    """The format that it was read from."""

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    def wav(self) -> bytes:
        import numpy as np

        with wave.open(content := io.BytesIO(), "wb") as file:
            file.setparams((1, 2, self.rate, 0, "NONE", ""))
            file.writeframes(np.round(np.clip(self.samples, -1, 1) * 32767).astype("<i2").tobytes())
        return content.getvalue()


def is_audio(path: str | Path) -> bool:
    return Path(path).suffix.lower() in AUDIO_TYPES


def require_decoder() -> None:
    try:
        import av  # noqa: F401
    except ImportError:
        raise missing_extra("speech", "Reading audio") from None


def read_audio(source: str | Path | bytes, name: str, rate: int | None = RATE) -> Sound:
    """Decode a file or its bytes, at `rate` or else at its own. Errors call it `name`."""
    require_decoder()
    import av
    import numpy as np

    pieces, size = list[np.ndarray](), 0
    try:
        with (
            io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file,
            av.open(file, "r", options=_OPTIONS) as container,
        ):
            suffix = _SUFFIXES[container.format.name.partition(",")[0]]
            rate = rate or container.streams.audio[0].rate
            resampler = av.AudioResampler("fltp", rate=rate, frame_size=rate)
            for frame in container.decode(audio=0):
                pieces += map(_mono, resampler.resample(frame))
                if (size := size + frame.samples) > MAX_SECONDS * frame.sample_rate:
                    break
            pieces += map(_mono, resampler.resample(None))
    except (av.FFmpegError, OSError, ValueError, IndexError):
        raise InputError(
            f"{name} can't be read as audio: it is empty, damaged or in another format. "
            "Expected WAV, FLAC, MP3, OGG/Opus or M4A."
        ) from None
    if not size:
        raise InputError(f"{name} holds no sound: it is 0 seconds long.")
    if sum(map(len, pieces)) > MAX_SECONDS * rate:
        raise InputError(f"{name} is over {MAX_SECONDS // 60} minutes long. Cut it into parts.")
    return Sound(np.nan_to_num(np.concatenate(pieces), copy=False), rate, suffix)


def _mono(frame: Any) -> np.ndarray:
    channels = frame.to_ndarray()
    return channels[0] if len(channels) == 1 else channels.mean(axis=0)
