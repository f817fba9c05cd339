"""The providers that need only a name: where each is, and where its key is found."""

from __future__ import annotations

import os
import sys
from typing import NamedTuple
from urllib.parse import urlsplit

from workbench.errors import InputError

OLLAMA_PORT = 11434


class Provider(NamedTuple):
    origin: str
    path: str
    key_variables: tuple[str, ...]
    url_variables: tuple[str, ...]
    """The environment variables from which its own SDK reads an address."""
    keys_at: str | None
    """Where to get a key, if one is needed."""

    @property
    def url(self) -> str:
        return self.origin + self.path

    def address(self, base_url: str | None) -> str:
        """Return the root of its OpenAI-compatible API, adding the path if that is missing."""
        if base_url:
            parts = urlsplit(base_url.strip())
            return parts._replace(path=parts.path.rstrip("/") or self.path).geturl()
        if not (given := _variable(*self.url_variables)):
            return self.url
        if "://" not in given:  # OLLAMA_HOST may be a bare host.
            host, slash, rest = given.partition("/")
            port = "" if host.rpartition(":")[2].isdecimal() else f":{OLLAMA_PORT}"
            if host.startswith(":"):
                host = f"localhost{host}"
            given = f"http://{host}{port}{slash}{rest}"
        parts = urlsplit(given)
        path = parts.path.rstrip("/")
        if not path.endswith(("/v1", "/openai")):
            path += self.path
        return parts._replace(path=path).geturl()

    def key(self, name: str, base_url: str | None) -> str | None:
        """Return the key to send.

        The provider's key goes only to its own address, or to the one in its `url_variables`.
        """
        if base_url and urlsplit(base_url.strip())[:2] != urlsplit(self.origin)[:2]:
            return _variable("WORKBENCH_API_KEY")
        if not self.keys_at:
            return _variable(*self.key_variables)
        if key := find_key(*self.key_variables):
            return key
        if base_url:
            return _variable("WORKBENCH_API_KEY")
        if self.address(None) != self.url:
            return None
        raise InputError(
            f'"{name}" needs a key. Get one at {self.keys_at}, and set {self.key_variables[0]} in '
            "the environment or in Colab's Secrets (with notebook access on), or pass api_key=."
        )


PROVIDERS = {
    "gemini": Provider(
        "https://generativelanguage.googleapis.com",
        "/v1beta/openai",
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("GOOGLE_GEMINI_BASE_URL", "GEMINI_BASE_URL"),
        "https://aistudio.google.com/apikey",
    ),
    "groq": Provider(
        "https://api.groq.com",
        "/openai/v1",
        ("GROQ_API_KEY",),
        ("GROQ_BASE_URL", "GROQ_API_BASE"),
        "https://console.groq.com/keys",
    ),
    "openrouter": Provider(
        "https://openrouter.ai",
        "/api/v1",
        ("OPENROUTER_API_KEY",),
        ("OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"),
        "https://openrouter.ai/keys",
    ),
    "ollama": Provider(
        f"http://localhost:{OLLAMA_PORT}", "/v1", ("OLLAMA_API_KEY",), ("OLLAMA_HOST",), None
    ),
}

LANGCHAIN_PROVIDERS = frozenset(
    """anthropic anthropic_bedrock azure_ai azure_openai baseten bedrock bedrock_converse
    bedrock_mantle_anthropic bedrock_mantle_openai cohere deepseek fireworks
    google_anthropic_vertex google_genai google_vertexai huggingface ibm langsmith litellm meta
    mistralai nvidia openai perplexity together upstage xai""".split()  # noqa: SIM905
)
"""With WORKBENCH_BASE_URL set, any other word before a colon is part of a name, as in qwen3:8b."""


def find_key(*variables: str) -> str | None:
    """The first of these that is in the environment, or else among Colab's secrets."""
    return _variable(*variables) or next(filter(None, map(_colab_secret, variables)), None)


def _variable(*names: str) -> str | None:
    """Return the value of the first of these environment variables that is set."""
    return next(filter(None, (os.environ.get(name, "").strip() for name in names)), None)


def _colab_secret(name: str) -> str | None:
    if "google.colab" not in sys.modules:
        return None
    try:
        from google.colab import userdata  # type: ignore[import-not-found,import-untyped,unused-ignore]

        return userdata.get(name).strip()
    except Exception:  # No such secret, no access to it, or no browser to ask.
        return None
