"""One exchange, written with each provider's and framework's own types."""

import base64
import json
from dataclasses import dataclass, field

import pytest

# Its standard base64 has "+" and "/", which some SDKs write otherwise.
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
) + bytes([251, 255, 254] * 2)
B64 = base64.b64encode(PNG).decode()
DATA_URL = f"data:image/png;base64,{B64}"


@dataclass
class Exchange:
    """The user asks; the assistant thinks and calls a tool; it gets a result, and answers."""

    ask: str = "Cancel order 4"
    thought: str = "Perhaps Sydney."
    name: str = "delete_order"
    args: dict = field(default_factory=lambda: {"n": 4})
    result: str = "gone"
    answer: str = "Done."
    image: bool = False
    """Whether the user's turn holds an image."""


def openai_chat(x):
    from openai.types.chat import ChatCompletionMessage as Said

    image = {"type": "image_url", "image_url": {"url": DATA_URL}}
    function = {"name": x.name, "arguments": json.dumps(x.args)}
    call = {"id": "c", "type": "function", "function": function}
    return [
        {"role": "user", "content": [{"type": "text", "text": x.ask}, image] if x.image else x.ask},
        Said(role="assistant", tool_calls=[call], reasoning_content=x.thought),
        {"role": "tool", "tool_call_id": "c", "content": x.result},
        Said(role="assistant", content=x.answer),
    ]


def openai_functions(x):
    from openai.types.chat import ChatCompletionMessage as Said

    call = {"name": x.name, "arguments": json.dumps(x.args)}
    return [
        openai_chat(x)[0],
        Said(role="assistant", function_call=call),
        {"role": "function", "name": x.name, "content": x.result},
        Said(role="assistant", content=f"<think>{x.thought}</think>{x.answer}"),
    ]


def responses_items(x):
    from openai.types import responses as r

    summary = [{"type": "summary_text", "text": x.thought}]
    said = r.ResponseOutputText(type="output_text", text=x.answer, annotations=[])
    image = r.ResponseInputImage(type="input_image", image_url=DATA_URL, detail="auto")
    asked = [r.ResponseInputText(type="input_text", text=x.ask), *[image] * x.image]
    return [
        r.EasyInputMessage(role="user", content=asked),
        r.ResponseReasoningItem(type="reasoning", id="rs_1", summary=summary),
        r.ResponseFunctionToolCall(
            type="function_call", call_id="c", name=x.name, arguments=json.dumps(x.args)
        ),
        {"type": "function_call_output", "call_id": "c", "output": x.result},
        r.ResponseOutputMessage(
            type="message", id="m", role="assistant", status="completed", content=[said]
        ),
    ]


def agents_sdk(x):
    agents = pytest.importorskip("agents")
    agent = agents.Agent(name="a")
    ask, thought, call, result, answer = responses_items(x)
    return [
        ask,
        agents.ReasoningItem(agent, thought),
        agents.ToolCallItem(agent, call),
        agents.ToolCallOutputItem(agent, result, x.result),
        agents.MessageOutputItem(agent, answer),
    ]


def anthropic_message(*content, stop_reason="end_turn", **usage):
    return pytest.importorskip("anthropic.types").Message(
        id="m",
        type="message",
        role="assistant",
        model="claude",
        content=list(content),
        stop_reason=stop_reason,
        usage={"input_tokens": 10, "output_tokens": 5} | usage,
    )


def anthropic(x):
    source = {"type": "base64", "media_type": "image/png", "data": B64}
    asked = [{"type": "text", "text": x.ask}, *[{"type": "image", "source": source}] * x.image]
    result = {"type": "tool_result", "tool_use_id": "c", "content": x.result}
    return [
        {"role": "user", "content": asked},
        anthropic_message(
            {"type": "thinking", "thinking": x.thought, "signature": "c2ln"},
            {"type": "tool_use", "id": "c", "name": x.name, "input": x.args},
            stop_reason="tool_use",
        ),
        {"role": "user", "content": [result]},
        anthropic_message({"type": "text", "text": x.answer}),
    ]


def gemini(x):
    g = pytest.importorskip("google.genai.types")
    image = g.Part.from_bytes(data=PNG, mime_type="image/png")
    call = g.Part(function_call={"name": x.name, "args": x.args}, thought_signature=b"sig")
    result = g.Part.from_function_response(name=x.name, response={"output": x.result})
    return [
        g.Content(role="user", parts=[g.Part(text=x.ask), *[image] * x.image]),
        g.Content(role="model", parts=[g.Part(text=x.thought, thought=True), call]),
        g.Content(role="user", parts=[result]),
        g.Content(role="model", parts=[g.Part(text=x.answer)]),
    ]


def gemini_rest(x):
    return [turn.model_dump(mode="json", by_alias=True, exclude_none=True) for turn in gemini(x)]


_service = []


def valid_for_bedrock(value, shape):
    if not _service:
        session = pytest.importorskip("botocore.session").get_session()
        _service.append(session.get_service_model("bedrock-runtime"))
    pytest.importorskip("botocore.validate").validate_parameters(
        value, _service[0].shape_for(shape)
    )
    return value


def bedrock(x):
    image = {"image": {"format": "png", "source": {"bytes": PNG}}}
    thought = {"reasoningContent": {"reasoningText": {"text": x.thought, "signature": "c2ln"}}}
    call = {"toolUse": {"toolUseId": "c", "name": x.name, "input": x.args}}
    result = {"toolResult": {"toolUseId": "c", "content": [{"text": x.result}]}}
    turns = [
        {"role": "user", "content": [{"text": x.ask}, *[image] * x.image]},
        {"role": "assistant", "content": [thought, call]},
        {"role": "user", "content": [result, {"cachePoint": {"type": "default"}}]},
        {"role": "assistant", "content": [{"text": x.answer}]},
    ]
    return [valid_for_bedrock(turn, "Message") for turn in turns]


def mcp(x):
    m = pytest.importorskip("mcp.types")

    def text(words):
        return m.TextContent(type="text", text=words)

    image = m.ImageContent(type="image", data=B64, mime_type="image/png")
    call = m.ToolUseContent(type="tool_use", id="c", name=x.name, input=x.args)
    result = m.ToolResultContent(type="tool_result", tool_use_id="c", content=[text(x.result)])
    return [
        m.SamplingMessage(role="user", content=[text(x.ask), image] if x.image else text(x.ask)),
        m.SamplingMessage(role="assistant", content=call),
        m.SamplingMessage(role="user", content=[result]),
        m.CreateMessageResult(
            role="assistant", content=text(x.answer), model="m", stop_reason="endTurn"
        ),
    ]


def ollama(x):
    o = pytest.importorskip("ollama")
    call = {"function": {"name": x.name, "arguments": x.args}}
    return [
        o.Message(role="user", content=x.ask, images=[o.Image(value=PNG)] if x.image else None),
        o.Message(role="assistant", thinking=x.thought, tool_calls=[call]),
        o.Message(role="tool", tool_name=x.name, content=x.result),
        o.ChatResponse(
            message=o.Message(role="assistant", content=x.answer), done=True, done_reason="stop"
        ),
    ]


def langchain(x):
    from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

    image = {"type": "image", "base64": B64, "mime_type": "image/png"}
    call = {"type": "tool_call", "id": "c", "name": x.name, "args": x.args}
    return [
        HumanMessage([{"type": "text", "text": x.ask}, image] if x.image else x.ask),
        AIMessage(content_blocks=[{"type": "reasoning", "reasoning": x.thought}, call]),
        ToolMessage(x.result, tool_call_id="c"),
        AIMessage(x.answer),
    ]


def langchain_dicts(x):
    from langchain_core.messages import messages_to_dict

    return messages_to_dict(langchain(x))


def langchain_dumps(x):
    from langchain_core.load import dumpd

    return dumpd(langchain(x))


def langchain_tuples(x):
    ask, call, result, _ = langchain(x)
    return [("human", ask.content), call, result, ("ai", x.answer)]


def pydantic_ai(x):
    p = pytest.importorskip("pydantic_ai.messages")
    asked = [x.ask, p.BinaryContent(PNG, media_type="image/png")] if x.image else x.ask
    return [
        p.ModelRequest([p.UserPromptPart(asked)]),
        p.ModelResponse([p.ThinkingPart(x.thought), p.ToolCallPart(x.name, x.args, "c")]),
        p.ModelRequest([p.ToolReturnPart(x.name, x.result, "c")]),
        p.ModelResponse([p.TextPart(x.answer)], finish_reason="stop"),
    ]


def pydantic_ai_json(x):
    adapter = pytest.importorskip("pydantic_ai.messages").ModelMessagesTypeAdapter
    return json.loads(adapter.dump_json(pydantic_ai(x)))


def sharegpt(x):
    return [
        {"from": "human", "value": openai_chat(x)[0]["content"]},
        {"from": "function_call", "value": json.dumps({"name": x.name, "arguments": x.args})},
        {"from": "observation", "value": x.result},
        {"from": "gpt", "value": x.answer},
    ]


FORMS = [
    *(openai_chat, openai_functions, responses_items, agents_sdk, anthropic, gemini, gemini_rest),
    *(bedrock, mcp, ollama, langchain, langchain_dicts, langchain_dumps, langchain_tuples),
    *(pydantic_ai, pydantic_ai_json, sharegpt),
]


def saved(turns):
    """The turns as a user's program would write them to a file."""

    def dumped(value):
        if isinstance(value, bytes):
            return base64.b64encode(value).decode()
        if hasattr(value, "to_input_item"):
            return value.to_input_item()
        if hasattr(value, "model_dump"):
            return value.model_dump(mode="json")
        return vars(value) if hasattr(value, "__dict__") else str(value)

    return json.loads(json.dumps(turns, default=dumped))
