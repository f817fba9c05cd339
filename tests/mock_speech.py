"""Loopback stand-ins for the speech services, which refuse what their API references refuse."""

import asyncio
import io

import av
import numpy as np
from aiohttp import web

KEY = "speech-key-0123456789abcdef"
CODECS = {"wav": "pcm_s16le", "flac": "flac", "mp3": "libmp3lame", "ogg": "libopus", "m4a": "aac"}


def tone(seconds=1.0, pitch=440, rate=16000):
    return (0.3 * np.sin(2 * np.pi * pitch * np.arange(int(seconds * rate)) / rate)).astype("f4")


def encoded(samples, kind="wav", rate=16000, layout="mono"):
    content = io.BytesIO()
    with av.open(content, "w", format="mp4" if kind == "m4a" else kind) as container:
        stream = container.add_stream(CODECS[kind], rate=rate, layout=layout)
        channels = np.tile(samples, (len(av.AudioLayout(layout).channels), 1))
        frame = av.AudioFrame.from_ndarray(channels, format="fltp", layout=layout)
        frame.sample_rate = rate
        for packet in [*stream.encode(frame), *stream.encode(None)]:
            container.mux(packet)
    return content.getvalue()


def clip_folder(folder, references):
    """A clip of its own pitch for each name, with its reference beside it."""
    folder.mkdir(exist_ok=True)
    for number, (name, reference) in enumerate(references.items()):
        (folder / f"{name}.wav").write_bytes(encoded(tone(pitch=300 + 50 * number)))
        (folder / f"{name}.txt").write_text(reference, encoding="utf-8")
    return folder


class MockSpeech:
    """`script(settings)` gives a transcript or a `web.Response`. `received` lists the settings."""

    def __init__(self):
        self.received = []
        self.script = lambda settings: "hello world"

    def application(self):
        bearer, token = ("Authorization", f"Bearer {KEY}"), ("Authorization", f"Token {KEY}")
        eleven, sarvam = ("xi-api-key", KEY), ("api-subscription-key", KEY)

        def deepgram(text):
            return {"results": {"channels": [{"alternatives": [{"transcript": text}]}]}}

        routes = {
            "/openai/audio/transcriptions": self._hear(bearer, "model", lambda t: {"text": t}),
            "/deepgram/listen": self._hear(token, "model", deepgram),
            "/elevenlabs/speech-to-text": self._hear(eleven, "model_id", lambda t: {"text": t}),
            "/sarvam/speech-to-text": self._hear(sarvam, "model", lambda t: {"transcript": t}, 30),
            "/openai/audio/speech": self._speak(bearer, {"input", "model", "voice"}),
            "/elevenlabs/text-to-speech/{voice}/stream": self._speak(eleven, {"text", "model_id"}),
            "/sarvam/text-to-speech/stream": self._speak(sarvam, {"text", "model"}),
        }
        app = web.Application(client_max_size=25 * 2**20)
        app.add_routes([web.post(path, handler) for path, handler in routes.items()])
        return app

    def _hear(self, header, model, reply, longest_s=1e9):
        async def handle(request):
            if request.headers.get(header[0]) != header[1]:
                return web.json_response({"error": "Invalid key"}, status=401)
            if "deepgram" in request.path:
                assert request.content_type == "audio/wav"
                settings, audio = dict(request.query), await request.read()
            else:
                form = await request.post()
                settings = {k: form.getall(k) if k.endswith("[]") else form[k] for k in form}
                with settings.pop("file").file as file:
                    audio = file.read()
            with av.open(io.BytesIO(audio)) as container:
                settings["seconds"] = container.duration / 1e6
            if model not in settings or settings["seconds"] > longest_s:
                return web.json_response({"error": "Invalid request"}, status=400)
            self.received.append(settings)
            said = self.script(settings)
            return said if isinstance(said, web.Response) else web.json_response(reply(said))

        return handle

    def _speak(self, header, required):
        async def handle(request):
            if request.headers.get(header[0]) != header[1]:
                return web.json_response({"error": "Invalid key"}, status=401)
            settings = await request.json()
            if not required <= settings.keys():
                return web.json_response({"error": "Invalid request"}, status=422)
            self.received.append(settings | dict(request.match_info))
            if isinstance(said := self.script(settings), web.Response):
                return said
            audio = encoded(tone(2), "mp3")
            response = web.StreamResponse(headers={"Content-Type": "audio/mpeg"})
            await response.prepare(request)
            for chunk in (audio[:44], audio[44:2000], audio[2000:]):
                await response.write(chunk)
                await asyncio.sleep(0.1)
            return response

        return handle
