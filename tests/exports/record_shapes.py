"""Runs the graphs of graph_shapes.py under a real tracing library, as record.py does its agent.

    PYTHONPATH=tests python tests/exports/record_shapes.py NAME tests/exports/shapes
    PYTHONPATH=tests python tests/exports/record_shapes.py NAME tests/exports/handlers

NAME is langfuse, openinference or openllmetry, at the versions that record.py lists. The
folder's name chooses the graphs: `SHAPES`, or `HANDLED` behind the library's own decorator.
"""

import json
import sys
from pathlib import Path

from record import exports, provider, save, start_stand_in


def record(name, has_handlers):
    from graph_shapes import play, serve

    if name == "langfuse":
        from langfuse import get_client, observe
        from langfuse.langchain import CallbackHandler

        def config(id):
            return {"callbacks": [CallbackHandler()], "metadata": {"langfuse_session_id": id}}

        client = get_client()
        serve(observe, config) if has_handlers else play(config)
        return client.shutdown()
    traces = provider()
    if name == "openinference":
        from openinference.instrumentation import OITracer, TraceConfig
        from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor

        traced = OITracer(traces.get_tracer("app"), TraceConfig()).chain
    else:
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor

        traced = traces.get_tracer("app").start_as_current_span("POST")  # It has no content.
    Instrumentor().instrument(tracer_provider=traces)
    serve(traced) if has_handlers else play()
    return traces.shutdown()


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    start_stand_in()
    record(name, Path(folder).name == "handlers")
    save("".join(json.dumps(each) + "\n" for each in exports), Path(folder, f"{name}.jsonl.gz"))
