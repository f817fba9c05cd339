"""`wb.model`, and finding the back end for a model or its name."""

from __future__ import annotations

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError
from workbench.models import ollama
from workbench.models.backend import Backend
from workbench.models.prices import Price, checked_price
from workbench.models.providers import LANGCHAIN_PROVIDERS, PROVIDERS
from workbench.secrets import redact_error, remember

if TYPE_CHECKING:
    from langchain_core.language_models import BaseChatModel

HOW_TO_CHOOSE = """Choose one of:
  wb.model("local")               a small model on this machine; needs no key
  wb.model("local-judge")         a quick judge on this machine; needs no key
  wb.model("gemini:NAME")         or "groq:NAME", "openrouter:NAME" or "ollama:NAME"
  wb.model("NAME", base_url=URL)  any OpenAI-compatible server (vLLM, llama.cpp, ...)
  wb.model("openai:NAME")         a provider that LangChain knows ("anthropic:NAME", ...)
or set WORKBENCH_MODEL (and WORKBENCH_BASE_URL)."""

_LOCAL = ("local", "local-judge", "local_judge")


def model(
    name: str | None = None,
    *,
    base_url: str | None = None,
    api_key: str | None = None,
    **params: Any,
) -> BaseChatModel:
    """Make a LangChain chat model whose calls are paced, retried and metered.

    Args:
        name: "local", "local:HUB_ID_OR_FOLDER", "local-judge" (which only judges),
            "PROVIDER:NAME", or a name on the server at `base_url`. None is the one in
            `WORKBENCH_MODEL`. Gemini, Groq, OpenRouter and Ollama need no further package.
        base_url: The address of an OpenAI-compatible server.
        api_key: The key, if it is not in the environment or in Colab's secrets.
        params: `timeout` is the seconds for one call, `price` is dollars for a million tokens in
            and out, and `headers` are sent with each request. Any other, such as `temperature`,
            goes to the model.

    Returns:
        A model for agents and judges, and for your own chains.

    Example:
        >>> model = wb.model(temperature=0)
        >>> isinstance(model.invoke("Hello").content, str)
        True
    """
    from workbench.models.chat_model import ChatModel

    return ChatModel(backend=named_backend(name, base_url, api_key, **params))


def as_backend(chosen: Any) -> Backend:
    """Return the back end of a LangChain chat model, of a name, or of `WORKBENCH_MODEL`."""
    if chosen is None or isinstance(chosen, str):
        return named_backend(chosen)
    unbound = getattr(chosen, "bound", chosen)
    backend = getattr(unbound, "backend", unbound)
    if isinstance(backend, Backend):
        if unbound is not chosen:
            raise InputError(
                "Give settings to wb.model(...) and tools to wb.chat_agent(...), not to .bind()."
            )
        return backend
    if hasattr(unbound, "bind_tools"):
        from workbench.models.langchain_backend import LangChainBackend

        return LangChainBackend(chosen)
    raise InputError(
        f"A {type(chosen).__name__} is not a chat model or the name of one. {HOW_TO_CHOOSE}"
    )


def named_backend(
    name: str | None, base_url: str | None = None, api_key: str | None = None, **params: Any
) -> Backend:
    """Return the back end for the arguments of `model`."""
    remember(api_key)
    from_environment = not name
    name = (name or os.environ.get("WORKBENCH_MODEL", "")).strip()
    if not name:
        raise InputError(f"No model was chosen. {HOW_TO_CHOOSE}")
    prefix, colon, rest = name.partition(":")
    provider = prefix.lower().replace("-", "_") if colon or name in _LOCAL else ""
    names_a_provider = provider in PROVIDERS or provider in LANGCHAIN_PROVIDERS
    if names_a_provider and not rest.strip():
        raise InputError(f'"{name}" names no model. Expected "{provider}:NAME".')
    if provider not in _LOCAL and (from_environment or not names_a_provider):
        base_url = base_url or os.environ.get("WORKBENCH_BASE_URL")
    price = checked_price(params.pop("price", None))
    timeout = params.pop("timeout", None)

    backend: Backend
    if provider == "ollama" and (own := params.keys() & ollama.OWN_OPTIONS):
        if not find_spec("langchain_ollama"):
            raise InputError(
                f"Ollama's OpenAI-compatible API would ignore {min(own)}. Set it on the server or "
                "in a Modelfile, or run: pip install langchain-ollama"
            )
        root = {"base_url": base_url.rstrip("/").removesuffix("/v1")} if base_url else {}
        backend = _through_langchain(provider, rest, api_key, params | root, price)
    elif provider in PROVIDERS:
        backend = _at_provider(provider, rest.strip(), base_url, api_key, params, price)
    elif base_url:
        from workbench.models.endpoint import EndpointBackend

        key = api_key or os.environ.get("WORKBENCH_API_KEY")
        backend = EndpointBackend(name.removeprefix("openai:"), base_url, key, params, price)
    elif provider == "local":
        from workbench.models.local import DEFAULT_MODEL, LocalBackend

        backend = LocalBackend(rest or DEFAULT_MODEL, params)
    elif provider == "local_judge":
        from workbench.models.local import EntailmentBackend

        backend = EntailmentBackend(rest, params)
    elif colon:
        backend = _through_langchain(prefix, rest, api_key, params, price)
    else:
        raise InputError(f'"{name}" does not say where the model is. {HOW_TO_CHOOSE}')
    backend.timeout = timeout or backend.timeout
    return backend


def _at_provider(
    provider: str,
    name: str,
    base_url: str | None,
    api_key: str | None,
    params: dict[str, Any],
    price: Price | None,
) -> Backend:
    from workbench.models.endpoint import EndpointBackend

    known = PROVIDERS[provider]
    key = api_key or known.key(f"{provider}:{name}", base_url)
    if params.pop("max_retries", 0):
        raise InputError("Calls are retried for you, so max_retries can't be set. Remove it.")
    backend = EndpointBackend(name, known.address(base_url), key, params, price, known.url)
    backend.cuts_prompts = provider == "ollama"
    # These mostly refuse log-probabilities, and a refusal uses up a free key's few requests.
    backend.asks_logprobs &= provider not in ("gemini", "groq")
    return backend


def _through_langchain(
    provider: str, name: str, api_key: str | None, params: dict[str, Any], price: Price | None
) -> Backend:
    from langchain.chat_models import init_chat_model

    from workbench.models.langchain_backend import LangChainBackend

    settings = {"max_retries": 0, **params, **({"api_key": api_key} if api_key else {})}
    if "headers" in settings:
        settings["default_headers"] = settings.pop("headers")
    try:
        chosen = init_chat_model(name, model_provider=provider, **settings)
    except Exception as error:
        cause = redact_error(str(error))
        raise InputError(
            f'Could not set up "{provider}:{name}": {cause}\n{HOW_TO_CHOOSE}'
        ) from None
    return LangChainBackend(chosen, price)
