"""Runs the graphs of graph_shapes.py under a real tracing library, as record.py does its agent.

    PYTHONPATH=tests python tests/exports/record_shapes.py NAME tests/exports/shapes

NAME is langfuse, openinference or openllmetry, at the versions that record.py lists.
"""

import json
import sys
from pathlib import Path

from record import exports, provider, save, start_stand_in


def record(name):
    from graph_shapes import play

    if name == "langfuse":
        from langfuse import get_client
        from langfuse.langchain import CallbackHandler

        client = get_client()
        play(lambda id: {"callbacks": [CallbackHandler()], "metadata": {"langfuse_session_id": id}})
        return client.shutdown()
    if name == "openinference":
        from openinference.instrumentation.langchain import LangChainInstrumentor as Instrumentor
    else:
        from opentelemetry.instrumentation.langchain import LangchainInstrumentor as Instrumentor
    Instrumentor().instrument(tracer_provider=(traces := provider()))
    play()
    return traces.shutdown()


if __name__ == "__main__":
    name, folder = sys.argv[1:]
    start_stand_in()
    record(name)
    save("".join(json.dumps(each) + "\n" for each in exports), Path(folder, f"{name}.jsonl.gz"))
