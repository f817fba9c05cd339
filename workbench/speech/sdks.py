"""The providers that are called through their own SDKs.

An SDK is always given its address and its key, so it looks for neither. It makes one attempt:
pacing and retries are ours, as for every other call.
"""

from __future__ import annotations

import asyncio
import os
import re
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import lru_cache
from importlib import import_module
from typing import Any

from workbench.agents.base import AgentFailed
from workbench.errors import InputError, RunStopped, WorkbenchError, missing_extra
from workbench.loops import in_thread
from workbench.models.backend import Unavailable, Unreachable
from workbench.models.http import CONNECT_TIMEOUT_S, Response
from workbench.records import dump_json
from workbench.secrets import redact_error
from workbench.speech.languages import language_code, language_tag
from workbench.speech.services import Service

VOICE_RATE = 24_000

Add = Callable[[bytes], None]


class Sdk(ABC):
    """One provider's two calls. `language` is as the user wrote it."""

    modules: tuple[str, ...]
    max_seconds = 600.0
    """The longest clip that one request takes."""

    def __init__(self, service: Service) -> None:
        self.service, self.model, self.params = service, service.model, service.params
        self.url = str(service.root.url).rstrip("/")
        # Given no key, an SDK would send the environment's to whatever address it has.
        self.key = service.key or "none"
        try:
            for module in self.modules:  # Now, and not while a request is being timed.
                import_module(module)
        except ImportError:
            raise missing_extra(service.provider, service.name) from None

    @abstractmethod
    def connect(self) -> Any:
        """Return the SDK's client."""

    @abstractmethod
    async def transcribe(self, client: Any, wav: bytes, language: str | None) -> Any: ...

    @abstractmethod
    async def speak(
        self, client: Any, text: str, speaker: str, language: str | None, add: Add
    ) -> int | None:
        """Pass the audio to `add` as it comes. If it is bare 16-bit samples, return their rate."""

    @asynccontextmanager
    async def attempt(self, wanted: str) -> AsyncIterator[Any]:
        """Yield the client, for one request. Whatever goes wrong is raised as our own error."""
        client = _client(self, asyncio.get_running_loop())
        async with self.service.in_time():
            try:
                yield client
            except Exception as error:
                raise self.failure(error, wanted) from None

    def failure(self, error: BaseException, wanted: str) -> WorkbenchError:
        import httpx

        name, shown = self.service.name, self.service.root.shown
        for cause in (error, error.__cause__):  # Some SDKs wrap what their transport raised.
            if isinstance(cause, WorkbenchError):
                return cause
            if isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout):
                return Unreachable(f"Could not connect to {shown}.")
            if isinstance(cause, httpx.TransportError):
                return Unavailable(f"The connection to {shown} broke ({type(cause).__name__}).")
        said = redact_error(str(error))[:300]
        if any(re.search(rf"\b{re.escape(setting)}\b", said) for setting in self.params):
            return RunStopped(f"{name} does not take a setting in {self.service.maker}: {said}")
        return Unavailable(f"{name} sent something other than {wanted}: {said}")

    def http(self) -> Any:
        """Return a connection pool that follows no redirect, and raises our errors."""
        import httpx

        async def check(response: httpx.Response) -> None:
            if (status := response.status_code) != 200:
                raise self.service.failure(
                    Response(status, await response.aread(), response.headers)
                )

        limits = httpx.Limits(max_connections=None)
        return httpx.AsyncClient(
            transport=httpx.AsyncHTTPTransport(proxy=self.service.root.proxy, limits=limits),
            timeout=httpx.Timeout(None, connect=CONNECT_TIMEOUT_S),
            event_hooks={"response": [check]},
        )

    def settings(self, **ours: Any) -> dict[str, Any]:
        """Return our arguments and then the user's, less those that are None."""
        return {name: value for name, value in (ours | self.params).items() if value is not None}


@lru_cache(maxsize=32)
def _client(sdk: Sdk, loop: asyncio.AbstractEventLoop) -> Any:
    """Clients are kept, so that no provider's latency includes a new connection for each clip."""
    return sdk.connect()


class Groq(Sdk):
    modules = ("groq.resources",)

    def connect(self) -> Any:
        from groq import AsyncGroq

        return AsyncGroq(
            api_key=self.key, base_url=self.url, max_retries=0, http_client=self.http()
        ).audio

    async def transcribe(self, client: Any, wav: bytes, language: str | None) -> Any:
        asked = self.settings(model=self.model, language=language_code(language))
        return (await client.transcriptions.create(file=("clip.wav", wav), **asked)).text

    async def speak(
        self, client: Any, text: str, speaker: str, language: str | None, add: Add
    ) -> None:
        asked = self.settings(model=self.model, input=text, voice=speaker, response_format="wav")
        async with client.speech.with_streaming_response.create(**asked) as response:
            async for chunk in response.iter_bytes():
                add(chunk)


class Cartesia(Sdk):
    modules = ("cartesia.resources",)

    def connect(self) -> Any:
        from cartesia import AsyncCartesia

        return AsyncCartesia(
            api_key=self.key, base_url=self.url, max_retries=0, http_client=self.http()
        )

    async def transcribe(self, client: Any, wav: bytes, language: str | None) -> Any:
        asked = self.settings(model=self.model, language=language_code(language))
        return (await client.stt.transcribe(file=("clip.wav", wav), **asked)).text

    async def speak(
        self, client: Any, text: str, speaker: str, language: str | None, add: Add
    ) -> None:
        asked = self.settings(
            model_id=self.model,
            transcript=text,
            voice={"id": speaker},
            language=None if "locale" in self.params else language_code(language),  # Never both.
            output_format={"container": "wav", "encoding": "pcm_s16le", "sample_rate": VOICE_RATE},
        )
        async with client.tts.with_streaming_response.generate(**asked) as response:
            async for chunk in response.iter_bytes():
                add(chunk)


class Smallest(Sdk):
    modules = ("smallestai.client", "smallestai.waves.speech_to_text.client")

    def connect(self) -> Any:
        from smallestai import AsyncSmallestAI
        from smallestai.environment import SmallestAIEnvironment

        urls = dict.fromkeys(("atoms", "waves", "waves_ws", "payment"), self.url)
        return AsyncSmallestAI(
            environment=SmallestAIEnvironment(**urls),
            api_key=self.key,
            max_retries=0,
            httpx_client=self.http(),
        ).waves

    async def transcribe(self, client: Any, wav: bytes, language: str | None) -> Any:
        asked = self.settings(model=self.model, language=language_code(language))
        if "language" not in asked:
            raise RunStopped(f"{self.service.name} must be told the clips' language.")
        return (await client.speech_to_text.transcribe(request=wav, **asked)).transcription

    async def speak(
        self, client: Any, text: str, speaker: str, language: str | None, add: Add
    ) -> None:
        asked = self.settings(
            model=self.model,
            text=text,
            voice_id=speaker,
            language=language_code(language),
            output_format="wav",
            sample_rate=VOICE_RATE,
        )
        async for chunk in client.synthesize_tts(**asked):
            add(chunk)


class Gemini(Sdk):
    modules = ("google.genai",)
    max_seconds = 420.0  # In base64 that is 18 MB, and a request may hold 20.
    PROMPT = (
        "Write down exactly what is said in this recording, in the language in which it is said. "
        "Reply with those words alone, or with nothing if nobody speaks."
    )

    def connect(self) -> Any:
        from google import genai

        options: Any = {"base_url": self.url, "httpx_async_client": self.http()}
        options["api_version"] = "v1beta"  # It has the preview models too.
        return genai.Client(vertexai=False, api_key=self.key, http_options=options)

    async def transcribe(self, client: Any, wav: bytes, language: str | None) -> Any:
        tag = language_tag(language)
        config = self.settings(prompt=self.PROMPT + (f" Its language is {tag}." if tag else ""))
        parts = [config.pop("prompt"), {"inline_data": {"mime_type": "audio/wav", "data": wav}}]
        reply = await client.aio.models.generate_content(
            model=self.model, contents=parts, config=config
        )
        self._check_finished(reply)
        return reply.text or ""

    async def speak(
        self, client: Any, text: str, speaker: str, language: str | None, add: Add
    ) -> int:
        speech = {
            "language_code": language_tag(language),
            "voice_config": {"prebuilt_voice_config": {"voice_name": speaker}},
        }
        config = self.settings(response_modalities=["AUDIO"], speech_config=speech)
        rate, last = VOICE_RATE, None
        async for reply in await client.aio.models.generate_content_stream(
            model=self.model, contents=text, config=config
        ):
            last = reply if reply.candidates or not last else last
            for audio in filter(None, (part.inline_data for part in reply.parts or ())):
                add(audio.data)
                stated = re.search(r"rate=(\d+)", audio.mime_type or "")
                rate = int(stated[1]) if stated else rate
        self._check_finished(last)
        return rate

    def _check_finished(self, reply: Any) -> None:
        """A reply that was blocked or cut off must not pass for silence, or for all of it."""
        blocked = reply.prompt_feedback and reply.prompt_feedback.block_reason
        if (ending := (blocked or reply.candidates[0].finish_reason).name) != "STOP":
            raise AgentFailed(f"{self.service.name} did not finish its reply: {ending}.")


class Google(Sdk):
    """Cloud Speech-to-Text V2 and Text-to-Speech, over gRPC."""

    modules = ("google.cloud.speech_v2", "google.cloud.texttospeech_v1")
    max_seconds = 59.0
    CREDENTIALS = "GOOGLE_APPLICATION_CREDENTIALS"

    def __init__(self, service: Service) -> None:
        super().__init__(service)
        self.params = dict(service.params)
        self.location = self.params.pop("location", "us")
        variables = map(os.environ.get, ("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID"))
        self.project = self.params.pop("project", None) or next(filter(None, variables), None)
        self.listens = service.maker.endswith("recogniser")
        region = "" if self.location == "global" else f"{self.location}-"
        api = f"{region}speech." if self.listens else "texttospeech."
        url = service.root.url
        self.target = f"{'' if service.base_url else api}{url.host}:{url.port}"
        self.credentials = None
        if not service.key and not service.base_url:
            self.credentials, own_project = self._credentials()
            self.project = self.project or own_project
        if self.listens and not self.project:
            raise InputError(f"{service.name} needs project=, or GOOGLE_CLOUD_PROJECT to be set.")
        self.options = {
            "metadata": [("x-goog-api-key", service.key)] if service.key else [],
            "timeout": service.timeout,
            "retry": None,
        }

    def _credentials(self) -> tuple[Any, str | None]:
        import google.auth

        # Without the variable, Google's library would go looking on the network.
        if not os.environ.get(self.CREDENTIALS):
            raise InputError(
                f"{self.service.name} needs credentials. Set {self.CREDENTIALS} to the path of a "
                "service account's JSON file, or of the one that gcloud's login made."
            )
        try:
            return google.auth.default(["https://www.googleapis.com/auth/cloud-platform"])
        except google.auth.exceptions.GoogleAuthError as error:
            raise InputError(f"{self.CREDENTIALS} can't be used: {error.args[0]}") from None

    def connect(self) -> Any:
        import grpc
        from google.cloud import speech_v2, texttospeech_v1

        root = self.service.root
        kind: Any = speech_v2.SpeechClient if self.listens else texttospeech_v1.TextToSpeechClient
        target, transport = self.target, kind.get_transport_class("grpc")
        options = [("grpc.max_receive_message_length", -1)]
        options += [("grpc.enable_http_proxy", int(bool(root.proxy)))]
        if self.credentials:
            channel = transport.create_channel(target, self.credentials, options=options)
        elif root.url.scheme == "https":
            channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(), options)
        else:
            channel = grpc.insecure_channel(target, options)
        return kind(transport=transport(channel=channel))

    def failure(self, error: BaseException, wanted: str) -> WorkbenchError:
        from google.api_core.exceptions import GoogleAPICallError

        if not isinstance(error, GoogleAPICallError):
            return super().failure(error, wanted)
        if error.code == 503 and "failed to connect" in error.message:
            return Unreachable(f"Could not connect to {self.service.root.shown}.")
        body = {"message": error.message, "code": error.reason}
        return self.service.failure(Response(error.code or 502, dump_json(body).encode(), {}))

    async def transcribe(self, client: Any, wav: bytes, language: str | None) -> Any:
        tag = language_tag(language) or "auto"
        request = {
            "recognizer": f"projects/{self.project}/locations/{self.location}/recognizers/_",
            "content": wav,
            "config": self.settings(
                model=self.model,
                language_codes=[{"pa-IN": "pa-Guru-IN", "cmn-CN": "cmn-Hans-CN"}.get(tag, tag)],
                auto_decoding_config={},
            ),
        }
        reply = await in_thread(lambda: client.recognize(request, **self.options))
        best = (result.alternatives[0] for result in reply.results if result.alternatives)
        return " ".join(each.transcript.strip() for each in best)

    async def speak(
        self, client: Any, text: str, speaker: str, language: str | None, add: Add
    ) -> int | None:
        from google.cloud.texttospeech_v1 import StreamingSynthesizeRequest as Part

        tag = language_tag(language) or "en-US"
        if self.model.startswith("gemini"):
            voice = {"language_code": tag, "name": speaker, "model_name": self.model}
        elif own := re.match(r"[a-z]{2,3}-[A-Z]{2}(?=-)", speaker):
            voice = {"language_code": own[0], "name": speaker}
        else:
            voice = {"language_code": tag, "name": f"{tag}-{self.model}-{speaker}"}
        if "Chirp3-HD" not in voice["name"]:  # The older voices can't stream.
            config = self.settings(audio_encoding="LINEAR16")
            request = {"input": {"text": text}, "voice": voice, "audio_config": config}
            reply = await in_thread(lambda: client.synthesize_speech(request, **self.options))
            add(reply.audio_content)
            return None
        config = self.settings(audio_encoding="PCM", sample_rate_hertz=VOICE_RATE)
        parts = [
            Part(streaming_config={"voice": voice, "streaming_audio_config": config}),
            Part(input={"text": text}),
        ]

        def stream() -> None:
            for reply in client.streaming_synthesize(iter(parts), **self.options):
                add(reply.audio_content)

        await in_thread(stream)
        return config["sample_rate_hertz"] if config["audio_encoding"] == "PCM" else None


SDKS: dict[str, type[Sdk]] = {
    "cartesia": Cartesia,
    "gemini": Gemini,
    "google": Google,
    "groq": Groq,
    "smallest": Smallest,
}
