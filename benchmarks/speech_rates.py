"""Time `error_rates` against jiwer, row by row, on 100,000 pairs. Each gets a fresh process.

python benchmarks/speech_rates.py
"""

import random
import resource
import subprocess
import sys
import time
from itertools import accumulate

PAIRS = 100_000
VOCABULARY = 50_000
SCRIPTS = {
    "english": ("bcdfghklmnprstvw", "aeiou", ["two", "forty", "five hundred", "1,250", "2024"]),
    "hindi": ("कखगचजटडतदनपबमयरलवसह", "ािीुूेैों", ["दो", "चालीस", "पाँच सौ", "१२५०", "2024"]),
}


def pairs(script, count=PAIRS):
    """8 to 24 words from a long-tailed vocabulary. One in 30 is a number; one in 8 is misheard."""
    consonants, vowels, numbers = SCRIPTS[script]
    draw = random.Random(0)
    vocabulary = [
        "".join(draw.choice(consonants) + draw.choice(vowels) for _ in range(draw.randint(1, 4)))
        for _ in range(VOCABULARY)
    ]
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
    for _ in range(count):
        said = draw.choices(vocabulary, cum_weights=weights, k=draw.randint(8, 24))
        said = [draw.choice(numbers) if draw.random() < 1 / 30 else word for word in said]
        heard = [
            each
            for word in said
            for each in (
                [word] if draw.random() > 1 / 8 else draw.sample(vocabulary, draw.randint(0, 2))
            )
        ]
        yield " ".join(said).capitalize() + ".", " ".join(heard)


def measure(tool, script):
    said, heard = zip(*pairs(script), strict=True)
    if tool == "jiwer":
        import jiwer

        def work():
            for pair in zip(said, heard, strict=True):
                jiwer.wer(*pair), jiwer.cer(*pair)
    else:
        from workbench.speech import error_rates

        def work():
            rates = error_rates(said, heard)
            return rates.rows if tool == "workbench+rows" else rates

    wall, cpu = time.perf_counter(), time.process_time()
    work()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{script:8} {tool:15} {wall:5.1f} s wall {cpu:5.1f} s CPU {peak:4.0f} MB at the peak")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(*sys.argv[1:])
    else:
        for script in SCRIPTS:
            for tool in ("jiwer", "workbench", "workbench+rows"):
                subprocess.run([sys.executable, __file__, tool, script], check=True)
