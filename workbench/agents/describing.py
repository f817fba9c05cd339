"""What a run keeps of an agent: its model, prompt, tools and settings, and never a key."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from types import FunctionType
from typing import Any

from workbench.agents.base import Agent
from workbench.agents.bytecode import uses
from workbench.agents.callables import Function
from workbench.agents.chat import ChatAgent
from workbench.agents.code import CodeAgent
from workbench.agents.fingerprint import users_functions
from workbench.agents.source import canonical_code, is_key
from workbench.agents.tool_loop import ToolAgent
from workbench.models.backend import Backend
from workbench.models.choose import as_backend
from workbench.models.remote import identifying_settings
from workbench.records import digest
from workbench.secrets import is_secret_name, redact_all
from workbench.store.agent_specs import AgentSpec
from workbench.text.wording import truncated

MAX_TEXT_LENGTH = 20_000
"""For a text that is found in code, where it may be a whole document."""
MAX_FUNCTIONS = 50
_NAMES_A_SETTING = re.compile(r"model|prompt|system|instruction|effort|language|version", re.I)
_SAMPLING = ("temperature", "top_p", "top_k", "max_tokens", "max_completion_tokens", "seed", "k")
_CODE_UNSEEN = (
    "An agent's source code, its data and what it reads from files or services are not kept with "
    "a run. Only the text, settings, model and tools that can be found in its code are."
)


def describe(agent: Agent) -> AgentSpec:
    """Describe an agent. Of one that wraps another, as a simulation does, describe the other."""
    around = []
    while isinstance(inner := getattr(agent, "agent", None), Agent):
        around.append(type(agent).__name__.lower())
        agent = inner
    if isinstance(agent, ChatAgent):
        spec = _chat(agent)
    elif isinstance(agent, CodeAgent):
        code: Any = agent.code
        is_function = isinstance(code, Function)
        kind = "function" if is_function else "graph" if code.is_graph else "chain"
        spec = _code(kind, code.function if is_function else code.runnable)
    elif agent.is_users_code and hasattr(agent, "agent"):
        spec = _framework(agent.agent)
    else:
        spec = _service(agent)
    if around := [name for name in around if name != "scripted"]:  # That one is the cases' doing.
        spec.settings["within"] = around
    return spec


def _chat(agent: ChatAgent) -> AgentSpec:
    spec = AgentSpec("chat_agent", prompt=agent.system, tools=agent.tools)
    _add_models(spec, [agent.backend])
    spec.version = digest(agent.settings())
    if isinstance(agent, ToolAgent):
        spec.kind = "tool_agent"
        spec.settings |= {"max_steps": agent.max_steps, "mocks": agent.mocks}
        if any(agent.runners.values()):
            spec.unseen = "Its tools' code is not kept."
    return spec


def _add_models(spec: AgentSpec, backends: Iterable[Backend]) -> None:
    own = sorted({each.version: each for each in backends}.values(), key=lambda each: each.name)
    for number, backend in enumerate(own):
        settings = identifying_settings(getattr(backend, "settings", {}))
        settings = redact_all({name: v for name, v in settings.items() if name != "model"})
        if number:
            spec.settings[f"model {number + 1}"] = [backend.name, settings]
            continue
        spec.model, spec.server, spec.model_settings = backend.name, backend.server, settings
        pricing = getattr(backend, "pricing", None)
        spec.price, spec.timeout = pricing and pricing.price, backend.timeout


def _code(kind: str, code: Any) -> AgentSpec:
    spec, backends, prompts, tools = AgentSpec(kind, unseen=_CODE_UNSEEN), [], [], {}
    objects, functions = users_functions(code)
    for each in objects:
        bases = {base.__name__ for base in type(each).__mro__}
        if "BaseChatModel" in bases:
            backends.append(as_backend(each))
        elif "ChatAgent" in bases:
            backends.append(each.backend)
            prompts.append(each.system)
        elif "PromptTemplate" in bases:
            prompts.append(each.template)
        elif "SystemMessage" in bases and isinstance(each.content, str):
            prompts.append(each.content)
        elif "BaseTool" in bases:
            tools[each.name] = _tool(each.name, each.description)
    _add_models(spec, backends)
    spec.tools = [tools[name] for name in sorted(tools)]
    for function, values in functions[:MAX_FUNCTIONS]:
        name = function.__name__.strip("<>")
        hashes = spec.settings.setdefault(f"code of {name}", [])
        hashes.append(digest(canonical_code(function.__code__))[:8])
        written = [*sorted(uses(function.__code__).texts - {function.__doc__})]
        prompts += filter(_is_prose, written)
        for key, value in [*sorted(values.items()), *_keywords(function)]:
            if is_secret_name(key) or is_key(key, value):
                continue
            if _is_prose(value):
                prompts.append(value)
            elif isinstance(value, str) and key.lower() in ("model", "model_name", "model_id"):
                spec.model = spec.model or redact_all(value)
                spec.settings[key] = value
            elif _is_setting(key, value):
                spec.settings[key] = value
    found = dict.fromkeys(truncated(each, MAX_TEXT_LENGTH) for each in prompts if each)
    spec.prompt, spec.settings = redact_all("\n\n".join(found)), redact_all(spec.settings)
    return spec


def _keywords(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The settings that it writes out in a call, as in `create(model="x", temperature=0)`."""
    for call in uses(function.__code__).calls:
        for name, ref in call.kwargs.items():
            is_written = ref and ref.scope == "constant" and not ref.steps
            if ref and is_written and (name in _SAMPLING or _NAMES_A_SETTING.search(name)):
                yield name, ref.root


def _is_prose(value: Any) -> bool:
    """A lone word could be a password, so only sentences are taken for prompts."""
    return isinstance(value, str) and len(value.split(maxsplit=3)) > 2


def _is_setting(name: str, value: Any) -> bool:
    if isinstance(value, str):
        return bool(_NAMES_A_SETTING.search(name)) and len(value) < 200
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**6)


def _tool(name: str, description: Any) -> dict[str, Any]:
    return {"type": "function", "function": {"name": name, "description": description or ""}}


def _framework(agent: Any) -> AgentSpec:
    """An agent of pydantic-ai or of the OpenAI Agents SDK."""
    spec, own = _code(type(agent).__module__.partition(".")[0], agent), vars(agent)
    given = [own.get(name) for name in ("instructions", "_instructions", "_system_prompts")]
    texts = [t for each in given for t in (each if isinstance(each, list | tuple) else [each])]
    texts = [getattr(each, "instruction", each) for each in texts]
    spec.prompt = "\n\n".join(each for each in texts if isinstance(each, str)) or spec.prompt
    names = (agent.model, *(getattr(agent.model, name, None) for name in ("model_name", "model")))
    spec.model = next((name for name in names if isinstance(name, str)), None)
    settings = agent.model_settings or {}
    settings = settings if isinstance(settings, dict) else vars(settings)
    spec.model_settings = {k: settings[k] for k in _SAMPLING if settings.get(k) is not None}
    tools = own.get("tools") or getattr(own.get("_function_toolset"), "tools", {}).values()
    spec.tools = [_tool(each.name, getattr(each, "description", "")) for each in tools]
    return spec


def _service(agent: Agent) -> AgentSpec:
    kind = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", type(agent).__name__).strip("_").lower()
    spec = AgentSpec(kind, unseen="A run records only this agent's name, and its model's.")
    spec.settings["name"] = agent.name
    _add_models(spec, agent.backends())
    if address := getattr(agent, "address", None):
        spec.server, spec.model = address.shown, getattr(agent, "model", None)
        spec.settings = {"sent": [*agent.needs]}
        spec.unseen = (
            "The service's own prompt and tools can't be seen. Its headers and request are not "
            "kept, as they may hold a key."
        )
    return spec
