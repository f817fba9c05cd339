"""`wb.load_agent`: the agent of a run, as the same version."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from workbench.agents.chat import ChatAgent, ToolLike
from workbench.agents.tool_loop import ToolAgent
from workbench.errors import InputError
from workbench.models.backend import Backend
from workbench.models.choose import as_backend, named_backend
from workbench.models.endpoint import EndpointBackend
from workbench.models.prices import checked_price
from workbench.models.providers import PROVIDERS
from workbench.records import digest
from workbench.run import checked_run
from workbench.secrets import HIDDEN
from workbench.store.agent_specs import AgentSpec, agent_specs

if TYPE_CHECKING:
    from workbench._typing import ModelLike, RunLike

_LANGCHAIN_PROVIDERS = {
    "https://api.openai.com/v1/": "openai",
    "ChatAnthropic": "anthropic",
    "ChatGoogleGenerativeAI": "google_genai",
    "ChatMistralAI": "mistralai",
}
"""By a back end's `server`."""


def load_agent(
    run: RunLike,
    agent: str | None = None,
    *,
    model: ModelLike = None,
    tools: Sequence[ToolLike] | None = None,
) -> ChatAgent:
    """Bring back a run's `chat_agent` or `tool_agent`. It is the same version, or it is refused.

    Args:
        run: A run, its name or `run["agent name"]`.
        agent: Its name, if the run has several.
        model: The same model, if it needs a key or headers that the environment does not give.
        tools: A `tool_agent`'s functions, whose code is not kept.

    Returns:
        The agent. Its `system` is the prompt, and `edit` makes another version.

    Example:
        >>> agent = wb.chat_agent(wb.model(temperature=0), "Be brief.")
        >>> run = wb.evaluate([{"input": "Hello"}], agent, name="brief")
        >>> wb.load_agent("brief").system
        'Be brief.'
    """
    found = checked_run(run)
    name, *others = (found if agent is None else found[agent]).agents
    if others:
        raise InputError(f'The run has several agents. Choose, as in load_agent(run, "{name}").')
    if not (spec := agent_specs(found.stored).get(name)):
        raise InputError(
            f'The run keeps nothing of "{name}": its outputs were recorded or read from a file, or '
            "an earlier release made it."
        )
    if not spec.version:
        raise InputError(
            f'"{name}" ({spec.kind}) can\'t be made again from the run. {spec.unseen} '
            f"run.agent_specs has the rest, and the commit was {found.stored.plan.commit}."
        )
    if spec.unseen and tools is None:
        raise InputError(f'{spec.unseen} Pass them, to load "{name}": tools=[...].')
    for backend in _backends(spec) if model is None else [as_backend(model)]:
        made = _made(spec, backend, spec.tools if tools is None else tools)
        if digest(made.settings()) == spec.version:
            return made
    if HIDDEN in spec.prompt:
        raise InputError(f'The prompt of "{name}" held a credential, which was not kept.')
    raise InputError(
        f'That would not be the same version of "{name}", which ran on {spec.model} at '
        f"{spec.server} with {spec.model_settings or 'no settings'}. Pass that model, with any "
        f"headers that it had, as model=wb.model(...){', and the same tools' if tools else ''}. "
        "To try its prompt on another, read it from run.agent_specs."
    )


def _made(spec: AgentSpec, backend: Any, tools: Any) -> ChatAgent:
    if spec.kind == "chat_agent":
        return ChatAgent(backend, spec.prompt, tools)
    settings = spec.settings
    return ToolAgent(backend, spec.prompt, tools, settings["max_steps"], settings["mocks"])


def _backends(spec: AgentSpec) -> Iterator[Backend]:
    """The models that it may have been.

    A workspace may be someone else's, so a key goes only where the environment would send it.
    """
    name, server, settings = spec.model or "", spec.server or "", spec.model_settings
    params: dict[str, Any] = settings | {"price": spec.price, "timeout": spec.timeout}
    if server.startswith("local:"):
        yield named_backend(name, **params)
    for provider, known in PROVIDERS.items():
        if server == known.address(None):
            yield named_backend(f"{provider}:{name}", **params)
    if (through := _LANGCHAIN_PROVIDERS.get(server)) and not any("url" in k for k in settings):
        yield named_backend(f"{through}:{name}", **params)
    elif server.startswith("http"):
        usual = os.environ.get("WORKBENCH_BASE_URL", "")
        for url, key in (usual, os.environ.get("WORKBENCH_API_KEY")), (server, None):
            with suppress(InputError):  # The environment names no address.
                backend = EndpointBackend(name, url, key, settings, checked_price(spec.price))
                backend.timeout = spec.timeout
                yield backend
