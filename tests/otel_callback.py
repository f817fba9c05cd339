"""A LangChain callback that records with OpenTelemetry's SDK, as instrumentations do."""

import json

from google.protobuf.json_format import MessageToDict
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.errors import GraphBubbleUp
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.trace import StatusCode, set_span_in_context


def as_json(value):
    def simple(each):
        is_message = hasattr(each, "additional_kwargs")
        return {"type": each.type, "data": each.model_dump()} if is_message else repr(each)

    return json.dumps(value, default=simple)


def in_parts(message):
    if message.type == "tool":
        result = {"id": message.tool_call_id, "response": message.content}
        return {"role": "tool", "parts": [result | {"type": "tool_call_response"}]}
    parts = [{"type": "text", "content": message.content}] if message.content else []
    for call in getattr(message, "tool_calls", ()):
        asked = {"id": call["id"], "name": call["name"], "arguments": call["args"]}
        parts.append(asked | {"type": "tool_call"})
    return {
        "role": {"human": "user", "ai": "assistant"}.get(message.type, message.type),
        "parts": parts,
    }


class Instrumentation(BaseCallbackHandler):
    """OpenInference records every span's content. The GenAI conventions have none for a chain."""

    def __init__(self, is_genai):
        self.is_genai, self.open, self.exporter = is_genai, {}, InMemorySpanExporter()
        provider = TracerProvider()
        provider.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.tracer = provider.get_tracer("shop")

    def save(self, path):
        path.write_text(json.dumps(MessageToDict(encode_spans(self.exporter.get_finished_spans()))))
        return path

    def start(self, name, kind, given, genai, run):
        theirs = {"openinference.span.kind": kind, "input.value": as_json(given)}
        if kind == "TOOL" and [*map(type, (given or {}).values())] == [
            str
        ]:  # It keeps only the value.
            [theirs["input.value"]] = given.values()
        attributes = genai if self.is_genai else theirs
        attributes["metadata"] = as_json({"thread_id": run["metadata"]["thread_id"]})
        parent = self.open.get(run["parent_run_id"])
        context = parent and set_span_in_context(parent)
        self.open[run["run_id"]] = self.tracer.start_span(name, context, attributes=attributes)

    def end(self, result, genai, run):
        span = self.open[run["run_id"]]
        span.set_attributes(genai if self.is_genai else {"output.value": as_json(result)})
        span.end()

    def on_chain_start(self, serialized, inputs, **run):
        genai = {} if run["parent_run_id"] else {"gen_ai.operation.name": "invoke_agent"}
        self.start(run["name"], "CHAIN", inputs, genai, run)

    def on_chain_end(self, outputs, **run):
        self.end(outputs, {}, run)

    def on_chat_model_start(self, serialized, messages, **run):
        prompt = as_json([*map(in_parts, messages[0])])
        genai = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": prompt}
        self.start("chat", "LLM", {"messages": messages[0]}, genai, run)

    def on_llm_end(self, response, **run):
        said = response.generations[0][0].message
        used = said.usage_metadata["input_tokens"]
        self.open[run["run_id"]].set_attribute("gen_ai.usage.input_tokens", used)
        self.end(said, {"gen_ai.output.messages": as_json([in_parts(said)])}, run)

    def on_tool_start(self, serialized, input_str, inputs, **run):
        genai = {"gen_ai.tool.name": serialized["name"]}
        genai["gen_ai.tool.call.arguments"] = as_json(inputs)
        self.start(serialized["name"], "TOOL", inputs, genai, run)

    def on_tool_end(self, output, **run):
        if self.is_genai and getattr(output, "status", None) == "error":
            self.open[run["run_id"]].set_status(StatusCode.ERROR, output.content)
        self.end(output, {"gen_ai.tool.call.result": str(getattr(output, "content", output))}, run)

    def on_chain_error(self, error, **run):
        span = self.open[run["run_id"]]
        span.record_exception(error)
        if self.is_genai or not isinstance(error, GraphBubbleUp):
            span.set_status(StatusCode.ERROR, repr(error))
        span.end()

    on_tool_error = on_llm_error = on_chain_error
