"""Rating scales, for judges and for people."""

from __future__ import annotations

from collections.abc import Mapping

from workbench.errors import InputError

Scale = Mapping[int, str]


def checked_scale(name: str, scale: Scale | None, pass_at: float | None) -> dict[int, str] | None:
    example = 'scale={1: "wrong", 2: "partly right", 3: "right"}'
    if scale is None:
        if pass_at is not None:
            raise InputError(f'"{name}" has pass_at but no scale. Add one, like {example}.')
        return None
    if not isinstance(scale, Mapping) or len(scale) < 2 or any(type(n) is not int for n in scale):
        raise InputError(
            f'The scale of "{name}" is {scale!r:.80}. Expected two or more whole numbers, each '
            f"with its meaning, like {example}."
        )
    if pass_at is not None and not min(scale) < pass_at <= max(scale):
        raise InputError(
            f'"{name}" has pass_at={pass_at}, so every rating from {min(scale)} to {max(scale)} '
            f"would get the same verdict. Choose one above {min(scale)} and up to {max(scale)}."
        )
    return {level: str(scale[level]) for level in sorted(scale)}
