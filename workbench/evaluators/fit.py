"""What a judge has learnt from labels: a correction to how its model leans between the answers."""

from __future__ import annotations

import base64
import json
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from math import isfinite
from operator import mul
from typing import Any, NamedTuple

from workbench.errors import InputError


@dataclass(frozen=True)
class Fit:
    """An answer's new logit is `slope` × its old one + its `bias` + its `weights` · the state."""

    slope: float
    bias: tuple[float, ...]
    weights: tuple[tuple[float, ...], ...] = ()
    """A head: a row for each answer but the last. Without one, the fit only moves the cut."""
    made_for: str = ""
    """A hash of the prompt, the answers and the model's name."""

    @property
    def kind(self) -> str:
        return "head" if self.weights else "cut"

    def apply(self, logits: Sequence[float], state: Sequence[float] | None) -> list[float]:
        """Raises `ValueError` if the model gave other logits or states than it was fitted on."""
        moved = [self.slope * old + bias for old, bias in zip(logits, self.bias, strict=True)]
        for number, row in enumerate(self.weights):
            if not state or len(state) != len(row):
                raise ValueError("another size of hidden state")
            moved[number] += sum(map(mul, row, state))
        return moved

    def record(self) -> dict[str, Any]:
        """The fit as plain values, for a workspace or a judge's file."""
        record = {"made_for": self.made_for, "slope": self.slope, "bias": [*self.bias]}
        return record | ({"weights": [*map(pack, self.weights)]} if self.weights else {})

    @classmethod
    def read(cls, record: Mapping[str, Any]) -> Fit:
        try:
            weights = tuple(map(unpack, record.get("weights", ())))
            bias = tuple(map(float, record["bias"]))
            fit = cls(float(record["slope"]), bias, weights, str(record["made_for"]))
            if len(weights) not in (0, len(bias) - 1):
                raise ValueError("a row of weights is missing")
            if not isfinite(fit.slope + sum(bias) + sum(map(sum, weights))):
                raise ValueError("a number is not finite")
        except (LookupError, TypeError, ValueError, AttributeError, struct.error) as error:
            raise InputError(
                f"The judge's fit is damaged ({error!r:.80}). Remove it, and run wb.align again."
            ) from None
        return fit


def pack(numbers: Sequence[float]) -> str:
    """Numbers as text: little-endian float16, in base64."""
    limited = (max(-6e4, min(each, 6e4)) for each in numbers)
    return base64.b64encode(struct.pack(f"<{len(numbers)}e", *limited)).decode()


def unpack(text: str) -> tuple[float, ...]:
    packed = base64.b64decode(text)
    return struct.unpack(f"<{len(packed) // 2}e", packed)


class Calibration(NamedTuple):
    """A built-in judge's cut on one local model, and how it then did on fresh examples."""

    slope: float
    bias: float
    right: int
    n: int
    beats_chance: bool

    @property
    def fit(self) -> Fit:
        return Fit(self.slope, (self.bias, 0.0))


@cache
def calibrations(model: str) -> dict[str, Calibration]:
    """By built-in judge. `benchmarks/local_judge.py calibrate` writes the file."""
    known = json.loads((files(__package__) / "calibration.json").read_text(encoding="utf-8"))
    return {judge: Calibration(**each) for judge, each in known.get(model, {}).items()}
