"""Clips as they would sound in noise, and over a telephone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from math import log1p
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from workbench.errors import InputError
from workbench.media.audio import RATE, Sound, read_audio
from workbench.records import file_hash
from workbench.speech.clips import ClipsLike, load_clips
from workbench.speech.cutting import CHANNEL_HELD, ChannelLike
from workbench.store.files import keep_bytes
from workbench.store.workspace import Workspace
from workbench.tables.cases import Cases
from workbench.text.names import name_key

if TYPE_CHECKING:
    from workbench._typing import PathLike


MU = 255
_OWN = {"condition": "recorded_condition", "snr_db": "recorded_snr_db"}
"""Where a table's own columns are kept, if they have the names of those that we add."""


def degrade(
    clips: ClipsLike,
    snr_db: Sequence[float] | float = (20, 10, 5, 0),
    *,
    telephone: bool = True,
    noise: PathLike | None = None,
    seed: int = 0,
    channel: ChannelLike = None,
) -> Cases:
    """Copy each clip with noise at several levels, and at telephone quality.

    Args:
        clips: Anything that `load_clips` reads.
        snr_db: The signal-to-noise ratios, in decibels from -60 to 100.
        telephone: Whether to add a copy with a landline's quality.
        noise: A recording to mix in, such as of a street. Without one, the noise is white.
        seed: Decides the noise.
        channel: As for `load_clips`. A copy has one channel, so it can't be chosen later.

    Returns:
        The clean cases and their copies, with the fields `condition` and `snr_db`.
    """
    levels, background = _checked(snr_db, noise)
    workspace, cases = Workspace.find(), []
    for case in load_clips(clips, channel=channel):
        if not case.audio:
            raise InputError(f'The case "{case.id}" has no "audio" to add noise to.')
        own = {_OWN.get(name_key(name), name): value for name, value in case.fields.items()}
        case = replace(case, output=None, fields=own | {"condition": "clean"})
        cases.append(case)
        try:
            clean = read_audio(str(case.audio), case.id)
        except InputError:
            continue  # The clean one becomes an error row, which names the file.
        samples, kept = clean.samples, case.fields
        if clean.channels > 1:
            kept = kept | {CHANNEL_HELD: "mixed"}
        random = _random(seed, str(case.audio))
        versions = [*_in_noise(samples, levels, background, random)]
        if telephone:
            versions.append(({"condition": "telephone"}, _by_telephone(samples)))
        for fields, sound in versions:
            audio = str(keep_bytes(workspace, sound.wav(), ".wav"))
            name = f"{case.id} ({fields['condition']})"
            cases.append(replace(case, id=name, audio=audio, fields=kept | fields))
    return Cases(cases)


class Channel:
    """One condition, for clips that are made as a run goes. Noise comes before the telephone."""

    def __init__(self, snr_db: float | None, noise: Any, telephone: bool, seed: int) -> None:
        if not isinstance(snr_db, Real | None) or (noise is not None and snr_db is None):
            raise InputError(f"snr_db is {snr_db!r}. Expected how loud the noise is, like 10.")
        self.levels, self.background = _checked(() if snr_db is None else snr_db, noise)
        self.noise = noise and file_hash(Path(noise).expanduser())
        self.telephone, self.seed = telephone, seed

    def settings(self) -> Any:
        return self.levels, self.noise, self.telephone, self.seed

    def apply(self, path: str) -> str:
        """Return the path of the clip as it sounds in this condition."""
        if not self.levels and not self.telephone:
            return path
        sound = read_audio(path, "The speech")
        if self.levels:
            random = _random(self.seed, path)
            _, sound = next(_in_noise(sound.samples, self.levels, self.background, random))
        if self.telephone:
            sound = _by_telephone(sound.samples)
        return str(keep_bytes(Workspace.find(), sound.wav(), ".wav"))


def _checked(snr_db: Any, noise: Any) -> tuple[list[float], np.ndarray | None]:
    """Return the signal-to-noise ratios as a list, and the samples of any noise recording."""
    levels: list[Any] = [snr_db] if isinstance(snr_db, Real | str) else [*dict.fromkeys(snr_db)]
    if not all(isinstance(level, Real) and -60 <= float(level) <= 100 for level in levels):
        raise InputError(f"snr_db is {snr_db!r}. Expected decibels from -60 to 100, like (20, 5).")
    background = None if noise is None else read_audio(Path(noise).expanduser(), str(noise)).samples
    if background is not None and not background.any():
        raise InputError(f"{noise} is silent, so it can't be mixed in as noise.")
    return levels, background


def _random(seed: int, path: str) -> np.random.Generator:
    return np.random.default_rng([seed, int(file_hash(path)[:8], 16)])


def _in_noise(
    samples: np.ndarray,
    levels: list[float],
    background: np.ndarray | None,
    random: np.random.Generator,
) -> Iterator[tuple[dict[str, Any], Sound]]:
    if background is None:
        noise = random.standard_normal(len(samples), np.float32)
    else:
        noise = np.resize(np.roll(background, random.integers(len(background))), len(samples))
    noise *= np.sqrt(np.mean(samples**2) / max(np.mean(noise**2), 1e-20))
    for level in levels:
        mixed = samples + noise * 10 ** (-level / 20)
        mixed /= max(1, np.abs(mixed).max())  # Clipping would add a noise of its own.
        yield {"condition": f"noise {level:g} dB", "snr_db": float(level)}, Sound(mixed)


@cache
def _telephone_band() -> np.ndarray:
    from scipy.signal import butter

    return butter(10, (300, 3400), "bandpass", fs=RATE, output="sos")


def _by_telephone(samples: np.ndarray) -> Sound:
    """Return the sound as on a landline: 300 to 3,400 Hz, 8,000 samples a second, 8-bit mu-law."""
    from scipy.signal import sosfilt

    gain = 0.5 / max(np.abs(samples).max(), 1e-6)  # A quiet clip would use few of the 8 bits.
    band = gain * sosfilt(_telephone_band(), samples)[::2]
    band = band.astype(np.float32)
    steps = np.round(127 * np.log1p(MU * np.minimum(np.abs(band), 1)) / log1p(MU))
    return Sound(np.sign(band) * np.expm1(steps / 127 * log1p(MU)) / MU / gain, RATE // 2)
