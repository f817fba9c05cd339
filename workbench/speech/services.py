"""What hosted recognisers and voices share: their names, addresses, keys, prices and failures."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from workbench.errors import InputError, WorkbenchError
from workbench.models import failures
from workbench.models.backend import Reply, TimedOut, Unavailable
from workbench.models.calls import with_retries
from workbench.models.http import Address, Response
from workbench.models.meter import Meter, current_meter
from workbench.models.providers import find_key
from workbench.secrets import remember
from workbench.speech.languages import language_code

T = TypeVar("T")


class Provider(NamedTuple):
    url: str
    key_variables: str
    """Parted by spaces. Google Cloud has none: it takes a file of credentials."""
    header: str = ""
    """The one that holds the key, where no SDK sends it."""
    scheme: str = ""


PROVIDERS = {
    "openai": Provider("https://api.openai.com/v1", "OPENAI_API_KEY", "Authorization", "Bearer "),
    "deepgram": Provider(
        "https://api.deepgram.com/v1", "DEEPGRAM_API_KEY", "Authorization", "Token "
    ),
    "elevenlabs": Provider("https://api.elevenlabs.io/v1", "ELEVENLABS_API_KEY", "xi-api-key"),
    "sarvam": Provider("https://api.sarvam.ai", "SARVAM_API_KEY", "api-subscription-key"),
    "cartesia": Provider("https://api.cartesia.ai", "CARTESIA_API_KEY"),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com", "GEMINI_API_KEY GOOGLE_API_KEY"
    ),
    "google": Provider("https://googleapis.com", ""),
    "groq": Provider("https://api.groq.com", "GROQ_API_KEY"),
    "smallest": Provider("https://api.smallest.ai", "SMALLEST_API_KEY"),
}


def provider_and_model(
    name: Any, base_url: str | None, known: Collection[str], choices: str
) -> tuple[str, str]:
    """Split "PROVIDER:MODEL". A bare name is that of a model on an OpenAI-compatible server."""
    provider, _, model = str(name).strip().partition(":")
    if provider.lower() in known and model:
        return provider.lower(), model
    if base_url and provider and provider.lower() not in known:
        return "openai", str(name).strip()
    raise InputError(
        f'"{name}" does not name both a provider and a model. Choose one of:\n{choices}'
    )


def sarvam_language(language: str) -> str | None:
    code = language_code(language)
    return code and f"{'od' if code == 'or' else code}-IN"


@dataclass
class Service:
    """One model at one provider. `maker` is the function that users call to set it up."""

    maker: str
    provider: str
    model: str
    base_url: str | None
    api_key: str | None
    price: float | None
    timeout: float
    params: dict[str, Any]

    __repr__ = object.__repr__  # A dataclass's own would show the key.

    def __post_init__(self) -> None:
        own = PROVIDERS[self.provider]
        variables = own.key_variables.split()
        # A provider's key in the environment goes to that provider only.
        key = self.api_key or (
            os.environ.get("WORKBENCH_API_KEY") if self.base_url else find_key(*variables)
        )
        if variables and not key and not self.base_url:
            raise InputError(
                f"{self.name} needs a key. Set {variables[0]}, or pass api_key= to {self.maker}."
            )
        if not (self.price is None or (isinstance(self.price, int | float) and self.price >= 0)):
            raise InputError(
                f"price is {self.price!r}. Expected a number of dollars, such as 0.006."
            )
        remember(key)
        self.key = key and key.strip()
        self._headers = {own.header: own.scheme + self.key} if self.key else {}
        self.root = Address(self.base_url or own.url)

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    def settings(self) -> Any:
        return self.root.shown, self.name, self.params

    async def post(
        self,
        path: str,
        payload: Any,
        query: Sequence[tuple[str, str]] = (),
        watch: Callable[[bytes], None] | None = None,
    ) -> Response:
        """Make one attempt, and raise unless it gets a 200."""
        root = self.root.url
        url = root.with_path(root.raw_path.rstrip("/") + path, encoded=True)
        headers = self._headers | ({"Content-Type": "audio/wav"} if type(payload) is bytes else {})
        address = Address(str(url.with_query([*root.query.items(), *query])), headers)
        async with self.in_time():
            response = await address.post(payload, watch)
        if response.status != 200:
            raise self.failure(response)
        return response

    @asynccontextmanager
    async def in_time(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self.timeout):
                yield
        except TimeoutError:
            raise TimedOut(f"{self.name} gave no reply in {self.timeout:g} s.") from None

    def failure(self, response: Response) -> WorkbenchError:
        who = f"{self.name} at {self.root.shown}"
        failure = failures.from_response(who, response.status, response.text, response.headers)
        failure.args = (str(failure).replace("wb.model", self.maker),)
        return failure

    async def call(
        self, attempt: Callable[[], Awaitable[T]], units: float
    ) -> tuple[T, float | None]:
        """Retry `attempt` until it succeeds. Return its result, and the cost of that many units."""
        meter = current_meter.get() or Meter()
        meter.pay()
        meter.server = self.root.shown
        result = await with_retries(self.root.shown, attempt, meter)
        cost = None if self.price is None else self.price * units
        meter.add(f"{self.name} (see price= in {self.maker})", Reply(cost=cost), has_tokens=False)
        return result, cost

    def unexpected(self, wanted: str, response: Response) -> Unavailable:
        """Return the error for a 200 reply that does not hold what was `wanted`."""
        said = failures.explanation(response.text[:2000])
        return Unavailable(f"{self.name} sent something other than {wanted}: {said}")
