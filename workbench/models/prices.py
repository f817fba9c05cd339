"""What a call cost, in US dollars, where that can be known."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from workbench.errors import InputError
from workbench.messages import Usage

FLAT_RATE_TOKENS = 30_000
"""Longer prompts may fall in a dearer tier, so each is looked up."""

_PROPRIETARY_MODEL = re.compile(r"(gpt-\d|o\d(-|$)|claude-|gemini-)")


Price = tuple[float, ...]
"""Dollars for a million tokens in and out, and perhaps read from a cache and written to one."""


class Pricing(NamedTuple):
    """What is needed to find a model's price: who sells it, or the user's own figure."""

    model: str
    url: str | None = None
    provider: str | None = None
    price: Price | None = None

    def cost_of(self, usage: Usage, reported: str | None = None) -> float | None:
        """Return the cost by the user's price, else the server's figure, else the list price."""
        if usage.cost is not None and not self.price:
            return usage.cost
        cached = usage.cached_tokens or 0, usage.cache_write_tokens or 0
        tokens = usage.input_tokens, usage.output_tokens, *cached
        cost = None
        if reported and reported != self.model:
            cost = self._replace(model=reported).cost(*tokens)
        return self.cost(*tokens) if cost is None else cost

    def cost(
        self, tokens_in: int | None, tokens_out: int | None, read: int = 0, written: int = 0
    ) -> float | None:
        """Return dollars. `read` and `written` are the parts of `tokens_in` that a cache had."""
        if tokens_in is None or tokens_out is None or (rates := _rates(self)) is None:
            return None
        read = min(read, tokens_in)
        written = min(written, tokens_in - read)
        if tokens_in > FLAT_RATE_TOKENS and not self.price:
            return _look_up(self, tokens_in, tokens_out, read, written)
        fresh = tokens_in - read - written
        return fresh * rates[0] + tokens_out * rates[1] + read * rates[2] + written * rates[3]


def checked_price(price: Any) -> Price | None:
    if price is None:
        return None
    is_row = isinstance(price, list | tuple) and 2 <= len(price) <= 4
    if is_row and all(isinstance(rate, int | float) and rate >= 0 for rate in price):
        return tuple(price)
    raise InputError(
        f"price is {price!r}. Expected dollars for a million tokens in and out, like (0.15, 0.60)."
    )


@lru_cache(maxsize=1024)
def _rates(pricing: Pricing) -> list[float] | None:
    """Dollars for one token in, out, read from a cache and written to one."""
    if price := pricing.price:
        return [rate / 1e6 for rate in (*price, price[0], price[0])[:4]]
    probes = [(1000, 0, 0, 0), (0, 1000, 0, 0), (1000, 0, 1000, 0), (1000, 0, 0, 1000)]
    rates = [cost / 1000 for probe in probes if (cost := _look_up(pricing, *probe)) is not None]
    return rates or None


def _look_up(
    pricing: Pricing, tokens_in: int, tokens_out: int, read: int, written: int
) -> float | None:
    # An open model on an unknown server has no known price. A closed one there is a proxy's.
    sellers: list[dict[str, str]] = []
    if pricing.url and urlsplit(pricing.url).scheme == "https":
        sellers.append({"provider_api_url": pricing.url})
    if pricing.provider and not pricing.url:
        sellers.append({"provider_id": pricing.provider})
    if _PROPRIETARY_MODEL.match(pricing.model):
        sellers.append({})
    for seller in sellers:
        import genai_prices

        usage = genai_prices.Usage(
            input_tokens=tokens_in,
            output_tokens=tokens_out,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )
        try:
            return float(genai_prices.calc_price(usage, pricing.model, **seller).total_price)  # type: ignore[call-overload]
        except LookupError:
            continue
    return None
