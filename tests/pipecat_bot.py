"""A real Pipecat agent, for Pipecat's own venv: Silero, Whisper, a chat model and Piper."""

# ruff: noqa: E402

import argparse
import sys
from pathlib import Path


def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] != "127.0.0.1":
        raise OSError(f"The test's agent may not reach {arguments[0]}.")


sys.addaudithook(only_loopback)

import uvicorn
from fastapi import FastAPI, WebSocket
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames.frames import LLMRunFrame
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frameworks.rtvi import RTVIFunctionCallReportLevel, RTVIObserverParams
from pipecat.serializers.protobuf import ProtobufFrameSerializer
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.stt import OpenAISTTService
from pipecat.services.piper.tts import PiperTTSService
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pipecat.workers.runner import WorkerRunner

parser = argparse.ArgumentParser()
for name in ("models", "voice", "--host", "--port"):
    parser.add_argument(name)
options = parser.parse_args()
app = FastAPI()


@app.get("/health")
def health():
    return "ok"


@app.websocket("/ws")
async def call(socket: WebSocket):
    await socket.accept()
    both_ways = {"audio_in_enabled": True, "audio_out_enabled": True}
    transport = FastAPIWebsocketTransport(
        socket, FastAPIWebsocketParams(serializer=ProtobufFrameSerializer(), **both_ways)
    )
    stt = OpenAISTTService(api_key="none", base_url=options.models)
    llm = OpenAILLMService(
        api_key="none", base_url=options.models, settings=OpenAILLMService.Settings(model="agent")
    )
    voice = Path(options.voice)
    tts = PiperTTSService(
        download_dir=voice.parent, settings=PiperTTSService.Settings(voice=voice.stem)
    )

    async def book(params):
        await params.result_callback({"booked": True})

    llm.register_function("book", book)
    user, assistant = LLMContextAggregatorPair(
        LLMContext([{"role": "user", "content": "Greet me."}]),
        user_params=LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer()),
    )
    worker = PipelineWorker(
        Pipeline([transport.input(), stt, user, llm, tts, transport.output(), assistant]),
        rtvi_observer_params=RTVIObserverParams(
            function_call_report_level={"*": RTVIFunctionCallReportLevel.FULL}
        ),
    )

    @worker.rtvi.event_handler("on_client_ready")
    async def greet(rtvi):
        await worker.queue_frame(LLMRunFrame())

    @transport.event_handler("on_client_disconnected")
    async def end(transport, socket):
        await worker.cancel()

    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()


uvicorn.run(app, host=options.host, port=int(options.port))
