"""Real recognisers on human speech, clean and degraded, and real voices transcribed back.

python benchmarks/speech.py stt ../shared/data/speech
python benchmarks/speech.py noise ../shared/data/speech
python benchmarks/speech.py hindi ../shared/data/speech
python benchmarks/speech.py tts
"""

import sys
from pathlib import Path

import numpy as np

import workbench as wb
from workbench.media.audio import Sound

RECOGNISERS = [
    "local:openai/whisper-tiny",
    "local:openai/whisper-base",
    "local:facebook/wav2vec2-base-960h",
]
VOICES = ["piper:en_US-ljspeech-medium", "piper:en_US-john-medium"]
TEXTS = [
    "Good morning. What is your name?",
    "Your appointment is on the 21st of March.",
    "Please take two tablets after dinner. Do not skip a dose.",
    "The fee is 500 rupees.",
    "Is your phone number 4 2 7, 1 9 0 3?",
    "Thank you, Geeta. Which village do you live in?",
    "The nearest clinic is in Hassan district.",
    "I am sorry, I did not catch that. Could you say it again?",
    "The bank will stay closed tomorrow.",
    "About 35% of the forms were incomplete.",
]


def show(table):
    print(table.dropna(axis=1, how="all").round(3).to_string(index=False), end="\n\n")


def stt(folder):
    clips = wb.speech.load_clips(folder)
    run = wb.speech.compare_stt(clips.where(language="en"), RECOGNISERS, name="english")
    show(run.leaderboard())
    others = wb.speech.compare_stt([c for c in clips if c.fields["language"] != "en"], RECOGNISERS)
    summary = others.summary(by="language")
    show(summary[summary["evaluator"] == "wer"])
    show(others.outputs[["agent", "case_id", "output"]])


def hindi(folder):
    clips = [c for c in wb.speech.load_clips(folder) if c.fields["language"].startswith("hi")]
    models = [f"local:openai/whisper-{size}" for size in ("tiny", "small", "large-v3-turbo")]
    run = wb.speech.compare_stt(clips, models, name="hindi")
    show(run.leaderboard())
    show(run.scores[["agent", "case_id", "evaluator", "value"]])
    show(run.outputs[["agent", "case_id", "output"]])


def noise(folder):
    clips = wb.speech.degrade(wb.speech.load_clips(folder).where(language="en"), (10, 0))
    summary = wb.speech.compare_stt(clips, RECOGNISERS, name="noise").summary(by="condition")
    show(summary[summary["evaluator"] == "wer"])


def tts():
    run = wb.speech.compare_tts(TEXTS, VOICES, language="en", name="voices", concurrency=1)
    show(run.leaderboard())
    show(wb.speech.confusions(run))


def write_clips(folder, count):
    for n in range(count):
        samples = np.random.default_rng(n).uniform(-0.5, 0.5, 5 * 44100)
        Path(folder, f"{n}.wav").write_bytes(Sound(samples, 44100).wav())
        Path(folder, f"{n}.txt").write_text(TEXTS[n % len(TEXTS)])


if __name__ == "__main__":
    {"stt": stt, "hindi": hindi, "noise": noise, "tts": tts}[sys.argv[1]](*sys.argv[2:])
