"""Runs one support agent under a real tracing library, and saves what the library sent.

    python tests/exports/record.py NAME FOLDER

NAME is one of `RECORDERS`, each in a process of its own, since they patch the same clients. The
model and the tracing service are stand-ins on loopback. A session has two turns, of which the
second calls `refund`. Then the model refuses a request that is in no session.

The files here were written with these versions, in an environment of their own:

    langfuse 5.4.0, langsmith 0.18.5, langchain 1.7.1, langchain-openai, langgraph 1.3.6,
    pydantic-ai-slim 2.85.0, openinference-instrumentation-langchain 0.1.90 and -openai 0.1.81,
    opentelemetry-instrumentation-langchain and -openai 0.62.4, opentelemetry-sdk and
    opentelemetry-exporter-otlp-proto-http

`official` and `official_events` need another, with opentelemetry-instrumentation-openai-v2 2.4b0,
opentelemetry-util-genai 0.4b0 and httpx. `phoenix_files.py` wrote the rest, from Phoenix 20.26.1.
"""

import base64
import gzip
import json
import os
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TURNS = [("Where is order 7?", "s-1"), ("Refund it, कृपया.", "s-1"), ("Break.", None)]
PLANS = {"Where": ("look_up", "It has shipped."), "Refun": ("refund", "Refunded.")}
SYSTEM = "Be brief."
exports, runs = [], {}


def look_up(order: int) -> str:
    """Find an order."""
    return "shipped"


def refund(order: int) -> str:
    """Refund an order."""
    return "done"


def completion(request):
    messages = request["messages"]
    asked = next(m["content"] for m in reversed(messages) if m["role"] == "user")
    if asked[:5] not in PLANS:
        return 400, {"error": {"message": "The model is down.", "type": "invalid_request_error"}}
    name, reply = PLANS[asked[:5]]
    arguments, message = {"order": 7}, {"role": "assistant", "content": reply}
    is_typed = any(t["function"]["name"] == "final_result" for t in request.get("tools", ()))
    if messages[-1]["role"] == "tool":
        name, arguments = is_typed and "final_result", {"reply": reply}
    if name:
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{name}_{len(messages)}", "type": "function", "function": function}
        message = {"role": "assistant", "content": None, "tool_calls": [call]}
    choice = {"index": 0, "finish_reason": "tool_calls" if name else "stop", "message": message}
    usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
    about = {"id": f"chatcmpl-{os.urandom(4).hex()}", "object": "chat.completion", "created": 1}
    return 200, about | {"model": "gpt-4o-mini", "choices": [choice], "usage": usage}


def as_otlp_json(body, is_logs):
    """Protobuf's JSON, but with ids in hexadecimal and enums as numbers, as OTLP specifies."""
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    def with_hex(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
        return fields | {name: base64.b64decode(fields[name]).hex() for name in ids}

    request = (ExportLogsServiceRequest if is_logs else ExportTraceServiceRequest).FromString(body)
    return json.loads(MessageToJson(request, use_integers_for_enums=True), object_hook=with_hex)


class StandIn(BaseHTTPRequestHandler):
    def do_GET(self):  # LangSmith asks what its server can do.
        limits = {"size_limit": 100, "size_limit_bytes": None, "scale_up_nthreads_limit": 1}
        limits |= {"scale_up_qsize_trigger": 1000, "scale_down_nempty_trigger": 4}
        self.answer(200, {"batch_ingest_config": limits | {"use_multipart_endpoint": False}})

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        if self.path.endswith("/chat/completions"):
            return self.answer(*completion(json.loads(body)))
        if self.path.endswith("/runs/batch"):
            batch = json.loads(body)
            for run in batch.get("post", []) + batch.get("patch", []):
                runs.setdefault(run["id"], {}).update({k: v for k, v in run.items() if v})
        elif self.path.endswith(("/v1/traces", "/v1/logs")):
            exports.append(as_otlp_json(body, self.path.endswith("logs")))
        return self.answer(200, None)

    def answer(self, status, value):
        body = b"" if value is None else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def provider():
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    made = TracerProvider()
    made.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(made)
    return made


def converse(answer, failure=None):
    from openai import BadRequestError

    for question, session in TURNS:
        with suppress(failure or BadRequestError):
            answer(question, session)


def graph(config=lambda session: {}):
    """A LangGraph agent, which keeps each session's turns itself."""
    from langchain.agents import create_agent
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver

    model = ChatOpenAI(model="gpt-4o-mini")
    agent = create_agent(
        model, [look_up, refund], system_prompt=SYSTEM, checkpointer=InMemorySaver()
    )

    def answer(question, session):
        thread = {"configurable": {"thread_id": session or "s-2"}} | config(session)
        agent.invoke({"messages": [{"role": "user", "content": question}]}, thread)

    return answer


def loop(client, tools=lambda tool: tool):
    """A loop written by hand on OpenAI's client, which forgets earlier turns."""

    def answer(question):
        messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
        while True:
            reply = client.chat.completions.create(model="gpt-4o-mini", messages=messages)
            if not (said := reply.choices[0].message).tool_calls:
                return said.content
            messages.append(said.model_dump(exclude_none=True))
            for call in said.tool_calls:
                tool = tools(globals()[call.function.name])
                result = tool(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})

    return answer


def in_requests(traces):
    """Runs the loop within a span like a web server's."""
    from openai import OpenAI

    def answer(question, session):
        about = {"district": "Gaya"} | ({"session.id": session} if session else {})
        with traces.get_tracer("app").start_as_current_span("POST /chat", attributes=about):
            loop(OpenAI())(question)

    converse(answer)
    traces.shutdown()


def openinference():
    from openinference.instrumentation.langchain import LangChainInstrumentor

    LangChainInstrumentor().instrument(tracer_provider=(traces := provider()))
    converse(graph())
    traces.shutdown()


def openinference_twice():
    """LangChain's instrumentation and OpenAI's both record each call, in separate traces."""
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from openinference.instrumentation.openai import OpenAIInstrumentor

    LangChainInstrumentor().instrument(tracer_provider=(traces := provider()))
    OpenAIInstrumentor().instrument(tracer_provider=traces)
    converse(graph())
    traces.shutdown()


def openllmetry():
    from opentelemetry.instrumentation.langchain import LangchainInstrumentor
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    LangchainInstrumentor().instrument(tracer_provider=(traces := provider()))
    OpenAIInstrumentor().instrument(tracer_provider=traces)
    converse(graph())
    traces.shutdown()


def openllmetry_indexed():
    """Needs opentelemetry-instrumentation-openai 0.47.5, which numbered its attributes."""
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument(tracer_provider=(traces := provider()))
    in_requests(traces)


def two_libraries():
    from openinference.instrumentation.openai import OpenAIInstrumentor as Arize
    from opentelemetry.instrumentation.openai import OpenAIInstrumentor as Traceloop

    Arize().instrument(tracer_provider=(traces := provider()))
    Traceloop().instrument(tracer_provider=traces)
    in_requests(traces)


def official(content="span_only", conventions="gen_ai_latest_experimental"):
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = content
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = conventions
    from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
    from opentelemetry.instrumentation.openai_v2 import OpenAIInstrumentor
    from opentelemetry.sdk.logs import LoggerProvider
    from opentelemetry.sdk.logs.export import BatchLogRecordProcessor

    logs = LoggerProvider()
    logs.add_log_record_processor(BatchLogRecordProcessor(OTLPLogExporter()))
    OpenAIInstrumentor().instrument(tracer_provider=(traces := provider()), logger_provider=logs)
    in_requests(traces)
    logs.shutdown()


def official_events():
    official("true", "")


def pydantic_ai():
    from pydantic import create_model
    from pydantic_ai import Agent, ModelHTTPError

    traces = provider()
    Agent.instrument_all()
    typed = create_model("Reply", reply=str)
    agent = Agent(
        "openai-chat:gpt-4o-mini", instructions=SYSTEM, tools=[look_up, refund], output_type=typed
    )
    converse(
        lambda question, session: agent.run_sync(question, conversation_id=session), ModelHTTPError
    )
    traces.shutdown()


def langfuse_graph():
    from langfuse import get_client
    from langfuse.langchain import CallbackHandler

    def config(session):
        return {"callbacks": [CallbackHandler()], "metadata": {"langfuse_session_id": session}}

    client = get_client()
    converse(graph(config))
    client.shutdown()


def langfuse_loop():
    from langfuse import get_client, observe, propagate_attributes
    from langfuse.openai import OpenAI

    traced = observe(loop(OpenAI(), observe(as_type="tool")))

    def answer(question, session):
        with propagate_attributes(session_id=session, metadata={"district": "Gaya"}):
            traced(question)

    converse(answer)
    get_client().shutdown()


def langsmith_graph():
    os.environ["LANGSMITH_TRACING"] = "true"
    from langchain_core.tracers.langchain import wait_for_all_tracers

    converse(graph())
    wait_for_all_tracers()


def langsmith_loop():
    os.environ["LANGSMITH_TRACING"] = "true"
    from langsmith import run_trees, traceable, wrappers
    from openai import OpenAI

    traced = traceable(loop(wrappers.wrap_openai(OpenAI()), traceable(run_type="tool")))

    def answer(question, session):
        traced(question, langsmith_extra={"metadata": {"session_id": session, "district": "Gaya"}})

    converse(answer)
    run_trees.get_cached_client().flush()


RECORDERS = [
    *(openinference, openinference_twice, openllmetry, openllmetry_indexed, two_libraries),
    *(official, official_events, pydantic_ai),
    *(langfuse_graph, langfuse_loop, langsmith_graph, langsmith_loop),
]


def start_stand_in():
    server = ThreadingHTTPServer(("127.0.0.1", 0), StandIn)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    urls = "OPENAI_BASE_URL OTEL_EXPORTER_OTLP_ENDPOINT LANGFUSE_BASE_URL LANGSMITH_ENDPOINT"
    keys = "OPENAI_API_KEY LANGFUSE_PUBLIC_KEY LANGFUSE_SECRET_KEY LANGSMITH_API_KEY"
    os.environ.clear()  # So that no setting or key of the user's is used, or recorded.
    os.environ.update(dict.fromkeys(urls.split(), address) | dict.fromkeys(keys.split(), "none"))
    os.environ.update(OTEL_SERVICE_NAME="helpline", TRACELOOP_TELEMETRY="false", DO_NOT_TRACK="1")


def save(text, path):
    """Compresses, and takes this machine's folders out of tracebacks."""
    for folder in (*sys.path[:0:-1], str(Path(__file__).resolve().parent)):
        text = text.replace(f"{folder}/", "")
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    start_stand_in()
    {each.__name__: each for each in RECORDERS}[name]()
    lines = [json.dumps(each, ensure_ascii=False) + "\n" for each in exports or runs.values()]
    save("".join(lines), Path(folder, f"{name}.jsonl.gz"))
