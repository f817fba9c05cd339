"""Each provider's real SDK, against a loopback server that speaks its protocol."""

import base64
import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

pytest.importorskip("av")

from aiohttp import web
from mock_openai import serving
from mock_speech import KEY, clip_folder, encoded, tone

import workbench as wb
from workbench.media.audio import read_audio
from workbench.speech.languages import language_codes, language_tag
from workbench.speech.sdks import SDKS

pytestmark = pytest.mark.slow

WAV = encoded(tone(2, rate=24000), rate=24000)
PCM = (tone(2, rate=24000) * 32767).astype("<i2").tobytes()
STREAMED_WAV = b"RIFF\xff\xff\xff\xff" + WAV[8 : WAV.index(b"data")] + b"data\xff\xff\xff\xff" + PCM


class Provider:
    """`received` has each request's settings and key. `failures` are the next replies."""

    def __init__(self, name):
        self.name, self.received, self.failures, self.ending = name, [], [], "STOP"

    def at(self, **more):
        return {"base_url": self.url, "api_key": KEY} | more

    def recogniser(self, **more):
        own = {"project": "p"} if self.name == "google" else {}
        return wb.speech.recogniser(f"{self.name}:m", **self.at(**own, **more))

    def voice(self, model="Chirp3-HD", voice="v", **more):
        return wb.speech.voice(f"{self.name}:{model}", voice=voice, **self.at(**more))

    def application(self):
        def gemini(part):
            return {"candidates": [{"content": {"parts": [part]}, "finishReason": self.ending}]}

        def gemini_stream():
            audio = [base64.b64encode(half).decode() for half in (PCM[:48000], PCM[48000:])]
            kind = "audio/L16;codec=pcm;rate=24000"
            events = [gemini({"inlineData": {"mimeType": kind, "data": each}}) for each in audio]
            del events[0]["candidates"][0]["finishReason"]
            return "".join(f"data: {json.dumps(event)}\r\n\r\n" for event in events).encode()

        text = "hello world"
        replies = {
            "/openai/v1/audio/transcriptions": lambda: {"text": text},
            "/openai/v1/audio/speech": lambda: STREAMED_WAV,
            "/stt": lambda: {"type": "transcript", "text": text},
            "/tts/bytes": lambda: STREAMED_WAV,
            "/waves/v1/stt/": lambda: {"status": "success", "transcription": text},
            "/waves/v1/tts": lambda: WAV,
            "/v1beta/models/m:generateContent": lambda: gemini({"text": text}),
            "/v1beta/models/Chirp3-HD:streamGenerateContent": gemini_stream,
        }

        async def handle(request):
            seen = dict(request.query)
            if request.content_type == "application/json":
                seen |= await request.json()
            elif request.content_type == "multipart/form-data":
                seen |= await request.post()
                with seen.pop("file").file as file:
                    assert file.read(4) == b"RIFF"
            else:
                assert (await request.read())[:4] == b"RIFF"
            key = request.headers.get("x-goog-api-key") or request.headers["Authorization"]
            self.received.append(seen | {"key": key.removeprefix("Bearer ")})
            if self.failures:
                status, elsewhere = self.failures.pop(0), {"Location": f"{self.url}/elsewhere"}
                return web.json_response({"error": "No"}, status=status, headers=elsewhere)
            reply = replies[request.path]()
            return web.Response(body=reply) if type(reply) is bytes else web.json_response(reply)

        app = web.Application(client_max_size=2**25)
        app.add_routes([web.post("/{path:.*}", handle)])
        return app

    def grpc_server(self):
        import grpc
        from google.cloud import speech_v2 as stt
        from google.cloud import texttospeech_v1 as tts

        def note(context, *requests):
            seen = {k: v for each in requests for k, v in type(each).to_dict(each).items()}
            key = dict(context.invocation_metadata()).get("x-goog-api-key", "none")
            self.received.append(seen | {"key": key})
            if self.failures:
                codes = grpc.StatusCode
                known = {401: codes.UNAUTHENTICATED, 429: codes.RESOURCE_EXHAUSTED}
                context.abort(known.get(self.failures.pop(0), codes.UNAVAILABLE), "No")

        def recognize(request, context):
            note(context, request)
            results = [{"alternatives": [{"transcript": word}]} for word in ("hello", " world")]
            return stt.RecognizeResponse(results=[*results, {}])

        def synthesize(request, context):
            note(context, request)
            return tts.SynthesizeSpeechResponse(audio_content=WAV)

        def stream(requests, context):
            note(context, *requests)
            for half in (PCM[:48000], PCM[48000:]):
                yield tts.StreamingSynthesizeResponse(audio_content=half)

        def method(kind, function, request):
            return kind(function, request.deserialize, lambda reply: type(reply).serialize(reply))

        unary, streaming = (
            grpc.unary_unary_rpc_method_handler,
            grpc.stream_stream_rpc_method_handler,
        )
        services = {
            "google.cloud.speech.v2.Speech": {
                "Recognize": method(unary, recognize, stt.RecognizeRequest)
            },
            "google.cloud.texttospeech.v1.TextToSpeech": {
                "SynthesizeSpeech": method(unary, synthesize, tts.SynthesizeSpeechRequest),
                "StreamingSynthesize": method(streaming, stream, tts.StreamingSynthesizeRequest),
            },
        }
        handlers = [grpc.method_handlers_generic_handler(*each) for each in services.items()]
        return grpc.server(ThreadPoolExecutor(4), handlers)


@pytest.fixture(params=SDKS)
def provider(request, monkeypatch):
    for module in SDKS[request.param].modules:
        pytest.importorskip(module)
    monkeypatch.setattr("workbench.models.calls.FIRST_WAIT_S", 0.001)
    look_up, hosts = socket.getaddrinfo, set()

    def only_loopback(host, *rest, **more):
        hosts.add(host)
        assert host == "127.0.0.1"
        return look_up(host, *rest, **more)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    mock = Provider(request.param)
    if mock.name == "google":
        server = mock.grpc_server()
        mock.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        yield mock
        server.stop(None).wait()
    else:
        with serving(mock.application()) as mock.url:
            yield mock
    assert hosts <= {"127.0.0.1"}


def only(*names):
    return pytest.mark.parametrize("provider", names, indirect=True)


@pytest.fixture
def clip(tmp_path):
    return clip_folder(tmp_path / "clips", {"a": "Hello, world."}) / "a.wav"


def test_a_recogniser_is_told_the_language_and_scored(provider, clip):
    run = wb.speech.compare_stt(clip, provider.recogniser(price=0.6), language="Hindi")
    assert (run.leaderboard().wer[0], run.outputs.cost[0]) == (0, pytest.approx(0.01))
    (seen,) = provider.received
    assert seen["key"] == KEY
    if provider.name == "google":
        assert seen["recognizer"] == "projects/p/locations/us/recognizers/_"
        assert (seen["config"]["model"], seen["config"]["language_codes"]) == ("m", ["hi-IN"])
    elif provider.name == "gemini":
        prompt, audio = seen["contents"][0]["parts"]
        assert "hi-IN" in prompt["text"] and audio["inlineData"]["data"].startswith("UklGR")
    else:
        assert (seen["model"], seen["language"]) == ("m", "hi")


def test_a_voice_gives_a_file_of_its_true_length(provider):
    run = wb.speech.compare_tts(
        "Namaste", provider.voice(), [lambda output: True], recogniser=None, language="hi"
    )
    output = run.outputs.iloc[0]
    assert output.audio_s == 2 and 0 < output.ttfb_s <= output.latency_s
    samples = read_audio(provider.voice()("Again").files[0], "", None).samples
    assert samples == pytest.approx(tone(2, rate=24000), abs=1e-3)
    wanted = {
        "groq": ['"input": "Namaste"', '"voice": "v"'],
        "cartesia": ['"transcript": "Namaste"', '"id": "v"', '"language": "hi"'],
        "smallest": ['"text": "Namaste"', '"voice_id": "v"', '"language": "hi"'],
        "gemini": ['"text": "Namaste"', 'ame": "v"', '"hi-IN"', '["AUDIO"]'],
        "google": ['"text": "Namaste"', '"name": "hi-IN-Chirp3-HD-v"'],
    }
    assert all(part in json.dumps(provider.received[0]) for part in wanted[provider.name])


def test_failures_are_retried_by_us_alone_and_a_wrong_key_stops_the_run(provider, clip):
    provider.failures = [503]
    assert provider.recogniser()(clip, "hi").text == "hello world"
    assert len(provider.received) == 2
    for call in (lambda: provider.recogniser()(clip, "hi"), lambda: provider.voice()("Hi")):
        provider.failures = [401]
        with pytest.raises(wb.RunStopped, match=r"answered 401.*wb\.speech"):
            call()
    assert len(provider.received) == 4


def test_a_providers_key_goes_to_no_other_address(provider, clip, monkeypatch):
    for name in ("CARTESIA", "GEMINI", "GOOGLE", "GROQ", "SMALLEST"):
        monkeypatch.setenv(f"{name}_API_KEY", KEY)
    monkeypatch.delenv("WORKBENCH_API_KEY", raising=False)
    provider.recogniser(api_key=None)(clip, "hi")
    assert provider.received[0]["key"] == "none"


@only("cartesia", "gemini", "groq", "smallest")
def test_a_redirect_is_not_followed(provider, clip):
    provider.failures = [307]
    with pytest.raises(wb.RunStopped, match="307"):
        provider.recogniser()(clip, "hi")
    assert len(provider.received) == 1


def test_an_unknown_setting_is_named(provider, clip):
    with pytest.raises(wb.RunStopped, match="loudly"):
        provider.recogniser(loudly=True)(clip, "hi")
    assert not provider.received


@only("gemini")
def test_a_blocked_transcript_is_not_taken_for_one(provider, clip):
    provider.ending = "RECITATION"
    outputs = wb.speech.compare_stt(clip, provider.recogniser()).outputs
    assert "RECITATION" in outputs.error[0]


@only("google")
def test_googles_older_voices_are_asked_for_a_whole_file(provider):
    assert provider.voice("Wavenet", "kn-IN-Wavenet-A")("Hi").measures["audio_s"] == 2
    assert provider.received[0]["voice"]["language_code"] == "kn-IN"


@only("google")
def test_google_looks_for_no_credentials(provider, monkeypatch, tmp_path):
    monkeypatch.delenv("GOOGLE_APPLICATION_CREDENTIALS", raising=False)
    monkeypatch.setattr("google.auth.default", lambda *a, **k: pytest.fail("It went looking."))
    with pytest.raises(wb.InputError, match="Set GOOGLE_APPLICATION_CREDENTIALS"):
        wb.speech.recogniser("google:chirp_3")


@only("google")
def test_google_takes_its_project_from_a_service_account(provider, monkeypatch, tmp_path):
    from cryptography.hazmat.primitives import serialization as pem
    from cryptography.hazmat.primitives.asymmetric import rsa

    form = pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()
    key = rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()
    account = {"type": "service_account", "project_id": "clinic", "private_key": key}
    account |= {"client_email": "a@example.com", "token_uri": provider.url}
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(file := tmp_path / "account.json"))
    for name in ("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_PROJECT_ID", "GCLOUD_PROJECT"):
        monkeypatch.delenv(name, raising=False)
    file.write_text("{}")
    with pytest.raises(wb.InputError, match="can't be used"):
        wb.speech.recogniser("google:chirp_3")
    file.write_text(json.dumps(account))
    sdk = wb.speech.recogniser("google:chirp_3", location="eu").sdk  # Nothing is called.
    assert (sdk.project, sdk.target) == ("clinic", "eu-speech.googleapis.com:443")
    sdk = wb.speech.voice("google:Chirp3-HD", voice="Kore").sdk
    assert sdk.target == "texttospeech.googleapis.com:443"


@pytest.mark.parametrize(
    ("written", "tag", "codes"),
    [
        ("Hindi", "hi-IN", ["hi"]),
        ("hi-en", "hi-IN", ["hi", "en"]),
        ("Hinglish", "hi-IN", ["hi", "en"]),
        ("en_IN", "en-IN", ["en"]),
        ("bn-BD", "bn-BD", ["bn"]),
        ("", None, []),
    ],
)
def test_a_language_in_each_providers_form(written, tag, codes):
    assert (language_tag(written), language_codes(written)) == (tag, codes)
