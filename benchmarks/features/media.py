"""Conversations, speech and decks."""

import random
from pathlib import Path

import numpy as np
import slides
import speech
import speech_rates
from mock_speech import tone

import workbench as wb
from features.shared import entry, sound
from workbench.media.audio import Sound
from workbench.media.rendering import require_renderer


def _simulating(n, **options):
    model, goals = wb.model(), [f"Find order {number}" for number in range(n // 2)]
    agent = wb.tool_agent(model, "Help.", [{"name": "find_order", "parameters": {}}])
    evaluators = [wb.Judge("met", "{{goal}}", model=model), wb.checks.no_loop(), wb.checks.stops()]
    cast = (["A farmer", "A nurse"], goals)
    return lambda: wb.turns(
        sound(wb.simulate(agent, *cast, evaluators, user_model=model, max_turns=5, **options))
    )


@entry("simulate", "API", 20, "conversations", tiny=2)
def simulate(n):
    """Five turns each, judged"""
    return _simulating(n)


def _voice(text):
    return Sound(tone(2, random.uniform(200, 900)), 16000).wav()


def _recogniser(audio):
    return random.choice(speech.TEXTS)


@entry("simulate", "API", 2, "conversations", tiny=2)
def simulate_by_phone(n):
    """The same, over a noisy telephone line"""
    return _simulating(n, voice=wb.voice_line(_voice, _recogniser, snr_db=10, telephone=True))


@entry("speech", "API", 2000, "pairs")
def error_rates(n):
    """Error rates in Hindi"""
    said, heard = zip(*speech_rates.pairs("hindi", n), strict=True)
    return lambda: wb.speech.error_rates(said, heard).rows


@entry("speech", "API", 500, "pairs")
def across_scripts(n):
    """The same with `across_scripts`, against English"""
    said, heard = ([a for a, _ in speech_rates.pairs(each, n)] for each in ("hindi", "english"))
    return lambda: wb.speech.error_rates(said, heard, across_scripts=True).rows


@entry("speech", "API", 10, "clips", tiny=2)
def recognisers(n):
    """Add noise, and compare an instant recogniser"""
    speech.write_clips(Path.cwd(), n)

    def work():
        clips = wb.speech.degrade(wb.speech.load_clips(Path.cwd()), [10])
        sound(wb.speech.compare_stt(clips, _recogniser)).leaderboard()

    return work


@entry("speech", "API", 2, "minutes", tiny=1)
def long_recording(n):
    """One recording, cut into parts of ten seconds"""
    samples = np.random.default_rng().random(n * 60 * 16000, np.float32) - 0.5
    Path("call.wav").write_bytes(Sound(samples, 16000).wav())
    parts = [
        {"audio": "call.wav", "start": start, "end": start + 10, "expected": speech.TEXTS[0]}
        for start in range(0, 60 * n, 10)
    ]
    return lambda: sound(wb.speech.compare_stt(parts, _recogniser)).leaderboard()


@entry("speech", "panel", 1000, "words")
def long_transcript(n):
    """Score one long transcript, and open its diff"""
    said, heard = map(" ".join, zip(*speech_rates.pairs("hindi", n // 16), strict=True))
    clips = [{"expected": said, "output": heard}]
    return lambda: wb.widgets.results(wb.speech.compare_stt(clips, None, language="hi")).find()


@entry("speech", "API", 20, "texts", tiny=2)
def voices(n):
    """Compare an instant voice, and save the page"""
    texts = [f"{random.choice(speech.TEXTS)} {number}" for number in range(n)]
    return lambda: wb.save_page(
        sound(wb.speech.compare_tts(texts, _voice, recogniser=_recogniser, language="en")), "a.html"
    )


def _checking_a_deck(n):
    require_renderer()
    slides.deck(n, f" {random.random():.5f}").save(path := Path("deck.pptx").resolve())
    return lambda: slides.evaluate({"deck": path}, wb.slides.all_checks())


@entry("slides", "API", 5, "slides", tiny=1, warm_up=False)
def decks(n):
    """Every check, and the page"""
    evaluate = _checking_a_deck(n)
    return lambda: wb.save_page(evaluate(), "a.html")


@entry("slides", "panel", 1, "slides", tiny=1, warm_up=False)
def deck_panel(n):
    """Open the results"""
    run = _checking_a_deck(n)()
    return lambda: wb.widgets.results(run).find()


@entry("slides", "API", 10, "decks", tiny=1)
def many_decks(n):
    """The checks that draw nothing, on ten slides each"""
    paths = {str(each): Path(f"{each}.pptx").resolve() for each in range(n)}
    made = slides.deck(10)
    for name, path in paths.items():
        made.slides[0].shapes.title.text = f"Deck {name}"
        made.save(path)
    checks = [check for check in wb.slides.all_checks() if not check.rendered]
    return lambda: slides.evaluate(paths, checks)
