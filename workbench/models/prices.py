"""What a call cost, in US dollars, where that can be known."""

from __future__ import annotations

import re
from functools import cache
from typing import NamedTuple
from urllib.parse import urlsplit

from workbench.errors import InputError

FLAT_RATE_TOKENS = 30_000
"""Longer prompts may fall in a dearer tier, so each is looked up."""

_ONLY_FROM_ITS_MAKER = re.compile(r"(gpt-\d|o\d(-|$)|claude-|gemini-)")


class Tariff(NamedTuple):
    model: str
    url: str | None = None
    provider: str | None = None
    price: tuple[float, float] | None = None
    """The user's figures: dollars for a million tokens in, and out."""

    def cost(self, tokens_in: int | None, tokens_out: int | None, cached: int = 0) -> float | None:
        if tokens_in is None or tokens_out is None:
            return None
        if self.price:
            return (tokens_in * self.price[0] + tokens_out * self.price[1]) / 1e6
        if (rates := _rates(self)) is None:
            return None
        if tokens_in > FLAT_RATE_TOKENS:
            return _look_up(self, tokens_in, tokens_out, min(cached, tokens_in))
        return (tokens_in - cached) * rates[0] + tokens_out * rates[1] + cached * rates[2]


def checked_price(price: tuple[float, float] | None) -> tuple[float, float] | None:
    match price:
        case None:
            return None
        case (int() | float() as tokens_in, int() | float() as out) if min(tokens_in, out) >= 0:
            return tokens_in, out
    raise InputError(
        f"price is {price!r}. Expected dollars for a million tokens in and out, like (0.15, 0.60)."
    )


@cache
def _rates(tariff: Tariff) -> list[float] | None:
    """Dollars for one token in, out and cached."""
    probes = [(1000, 0, 0), (0, 1000, 0), (1000, 0, 1000)]
    rates = [cost / 1000 for probe in probes if (cost := _look_up(tariff, *probe)) is not None]
    return rates or None


def _look_up(tariff: Tariff, tokens_in: int, tokens_out: int, cached: int) -> float | None:
    # An open model on an unknown server has no known price. A closed one there is a proxy's.
    sellers: list[dict[str, str]] = []
    if tariff.url and urlsplit(tariff.url).scheme == "https":
        sellers.append({"provider_api_url": tariff.url})
    if tariff.provider and not tariff.url:
        sellers.append({"provider_id": tariff.provider})
    if _ONLY_FROM_ITS_MAKER.match(tariff.model):
        sellers.append({})
    for seller in sellers:
        from genai_prices import Usage, calc_price

        usage = Usage(input_tokens=tokens_in, output_tokens=tokens_out, cache_read_tokens=cached)
        try:
            return float(calc_price(usage, tariff.model, **seller).total_price)  # type: ignore[call-overload]
        except LookupError:
            continue
    return None
