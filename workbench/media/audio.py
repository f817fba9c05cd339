"""Audio files of any common format as mono samples, and samples as WAV."""

from __future__ import annotations

import io
import wave
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench.errors import InputError, missing_extra
from workbench.text.words import word_set

if TYPE_CHECKING:  # Every run imports this module, and most never need NumPy.
    import numpy as np

RATE = 16_000
MAX_SECONDS = 3600
AUDIO_TYPES = {
    **{".wav": "audio/wav", ".flac": "audio/flac", ".mp3": "audio/mpeg", ".aac": "audio/aac"},
    **{".ogg": "audio/ogg", ".opus": "audio/ogg", ".m4a": "audio/mp4", ".webm": "audio/webm"},
}
"""The formats that a browser plays."""
OTHER_SUFFIXES = word_set(
    ".3gp .ac3 .aif .aifc .aiff .al .amr .ape .au .awb .caf .g722 .gsm .m4b .mka .mkv .mov .mp2 "
    ".mp4 .mpeg .mpga .oga .snd .sph .spx .ul .w64 .wave .weba .wma .wv"
)
"""Those of other recordings that can be decoded."""
# FFmpeg's names for formats. It reads playlists too, which could name any file or address.
_SUFFIXES = {"mov": ".m4a", "matroska": ".webm"} | {
    name: f".{name}" for name in ("wav", "flac", "mp3", "aac", "ogg")
}
_OTHER_FORMATS = (
    "ac3,aiff,alaw,amr,amrnb,amrwb,ape,asf,au,avi,caf,eac3,flv,g722,gsm,mpeg,mpegts,mulaw,"
    "nistsphere,voc,w64,wv"
)
# Left to itself, it spends longer probing a WAV file for another codec than decoding it.
_OPTIONS = {"format_whitelist": ",".join([*_SUFFIXES, _OTHER_FORMATS]), "max_probe_packets": "1"}
_MP3_RATES = (16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
# These have no header, and hold a telephone's 8 kHz.
_HEADERLESS = {".al": "alaw", ".ul": "mulaw", ".gsm": "gsm"}


class Sound(NamedTuple):
    samples: np.ndarray
    """Mono, as 32-bit floats from -1 to 1."""
    rate: int = RATE
    suffix: str | None = ".wav"
    """The format that it was read from, if a browser plays that."""
    channels: int = 1
    """How many the file has."""

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.rate

    def wav(self) -> bytes:
        import numpy as np

        with wave.open(content := io.BytesIO(), "wb") as file:
            file.setparams((1, 2, self.rate, 0, "NONE", ""))
            file.writeframes(np.round(np.clip(self.samples, -1, 1) * 32767).astype("<i2").tobytes())
        return content.getvalue()

    def mp3(self, bits_a_second: int) -> bytes:
        import av

        rate = min((each for each in _MP3_RATES if each >= self.rate), default=_MP3_RATES[-1])
        frame = av.AudioFrame.from_ndarray(self.samples[None], format="fltp", layout="mono")
        frame.sample_rate = self.rate
        with av.open(content := io.BytesIO(), "w", format="mp3") as container:
            stream: Any = container.add_stream("libmp3lame", rate=rate, layout="mono")
            stream.codec_context.bit_rate = bits_a_second
            container.mux([*stream.encode(frame), *stream.encode(None)])
        return content.getvalue()


def is_audio(path: str | Path) -> bool:
    return Path(path).suffix.lower() in AUDIO_TYPES


def require_decoder() -> None:
    try:
        import av  # noqa: F401
    except ImportError:
        raise missing_extra("speech", "Reading audio") from None


def read_audio(
    source: str | Path | bytes, name: str, rate: int | None = RATE, channel: int | None = None
) -> Sound:
    """Decode a file or its bytes, at `rate` or else at its own. Errors call it `name`.

    Its channels are mixed, unless one is chosen.
    """
    require_decoder()
    import av
    import numpy as np

    def mono(frame: Any) -> np.ndarray:
        rows = frame.to_ndarray()
        return rows.mean(axis=0) if channel is None and len(rows) > 1 else rows[channel or 0]

    headerless = None if isinstance(source, bytes) else _HEADERLESS.get(Path(source).suffix.lower())
    options = _OPTIONS | ({"sample_rate": "8000"} if headerless else {})
    pieces, size = list[np.ndarray](), 0
    try:
        with (
            io.BytesIO(source) if isinstance(source, bytes) else Path(source).open("rb") as file,
            av.open(file, "r", format=headerless, options=options) as container,
        ):
            suffix = _SUFFIXES.get(container.format.name.partition(",")[0])
            codec = container.streams.audio[0].codec_context
            if (channel or 0) >= (channels := codec.channels or 1):
                raise InputError(f"{name} has no channel {channel}: it has {channels}, from 0.")
            rate = rate or codec.rate
            resampler = av.AudioResampler("fltp", rate=rate, frame_size=rate)
            for frame in container.decode(audio=0):
                pieces += map(mono, resampler.resample(frame))
                if (size := size + frame.samples) > MAX_SECONDS * frame.sample_rate:
                    break
            pieces += map(mono, resampler.resample(None))
    except InputError:
        raise
    except (av.FFmpegError, OSError, ValueError, IndexError):
        raise InputError(
            f"{name} can't be read as audio: it is empty, damaged or in another format. "
            "Expected one such as WAV, FLAC, MP3, OGG/Opus, M4A, AMR or GSM."
        ) from None
    if not size:
        raise InputError(f"{name} holds no sound: it is 0 seconds long.")
    if sum(map(len, pieces)) > MAX_SECONDS * rate:
        raise InputError(f"{name} is over {MAX_SECONDS // 60} minutes long. Cut it into parts.")
    return Sound(np.nan_to_num(np.concatenate(pieces), copy=False), rate, suffix, channels)
