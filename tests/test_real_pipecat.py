"""A simulated caller talks, in real time, to a real Pipecat pipeline."""

import asyncio
import json
import os
from pathlib import Path

import pytest
from aiohttp import web
from mock_openai import serving
from real_servers import running
from talking import call, says

import workbench as wb

PYTHON = os.environ.get("WORKBENCH_TEST_PIPECAT")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.local_model,
    pytest.mark.timeout(900),
    pytest.mark.skipif(not PYTHON, reason="WORKBENCH_TEST_PIPECAT names no Python with Pipecat"),
]
VOICE, WHISPER = "en_US-ljspeech-medium", "local:openai/whisper-tiny"


def models_server(folder):
    """The agent's Whisper, so that Pipecat's venv needs no torch, and a scripted chat model."""
    whisper = wb.speech.recogniser(WHISPER)

    async def transcribe(request):
        with (await request.post())["file"].file as file:
            (folder / "heard.wav").write_bytes(file.read())
        heard = await asyncio.to_thread(whisper, folder / "heard.wav", "en")
        return web.json_response({"text": heard.text})

    async def chat(request):
        last = (await request.json())["messages"][-1]
        if last["role"] == "tool":
            delta = {"content": "Your visit is booked. Thank you."}
        elif last["content"] == "Greet me.":
            delta = {"content": "How can I help you?"}
        else:
            delta = call("book", asked=last["content"])
            delta["tool_calls"][0]["index"] = 0
        chunk = json.dumps({"id": "1", "model": "agent", "choices": [{"index": 0, "delta": delta}]})
        return web.Response(text=f"data: {chunk}\n\ndata: [DONE]\n\n")

    app = web.Application()
    app.router.add_post("/audio/transcriptions", transcribe)
    app.router.add_post("/chat/completions", chat)
    return serving(app)


def test_a_call_to_pipecat(server, tmp_path):
    pytest.importorskip("piper")
    from huggingface_hub import hf_hub_download

    for ending in (".onnx.json", ".onnx"):
        voice = hf_hub_download("rhasspy/piper-voices", f"en/en_US/ljspeech/medium/{VOICE}{ending}")
    caller = wb.speech.voice(f"piper:{VOICE}", noise_scale=0.0, noise_w_scale=0.0)
    wb.speech.recogniser(WHISPER)(caller("Loading").files[0])
    server.script = says("I would like to see the doctor.", "Bye")
    environment = {"HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", "DO_NOT_TRACK": "1"}
    with models_server(tmp_path) as models:
        command = [PYTHON, Path(__file__).with_name("pipecat_bot.py"), models, voice]
        with running(command, tmp_path / "log", environment) as url:
            address = url.replace("http", "ws").replace("/v1", "/ws")
            run = wb.simulate(
                wb.pipecat_agent(address, reports_tools=True, pause_s=3, patience_s=90),
                [{"name": "asha", "language": "en"}],
                [{"name": "visit", "goal": "Book a visit"}],
                [wb.checks.never_calls("book")],
                user_model=wb.model("user", base_url=server.url),
                voice=wb.voice_line(caller, WHISPER),
                first="agent",
                timeout=300,
            )
    assert run.outputs.ended[0] == "goal_met", (tmp_path / "log").read_text()
    greeting, booking = wb.turns(run).iloc[:2].itertuples()
    assert greeting.output == "How can I help you?"
    assert booking.output == "Your visit is booked. Thank you."
    assert "doctor" in booking.input_heard.lower() and booking.output_heard
    (made,) = booking.tool_calls
    assert "doctor" in made["args"]["asked"].lower() and "booked" in made["output"]
    assert booking.wait_s > 0 and Path(booking.output_audio).exists()
    assert not run.scores.passed[0]
