"""Near-duplicate detection on 20,000 cases: its time, the copies it finds and its false merges.

    python benchmarks/duplicates.py

A tenth of each set are planted near-copies, with other capitals and punctuation, a filler, a typo
or a lost word. Another tenth are decoys, which differ from a case only in the value under test.
"""

import csv
import random
import re
import time
from pathlib import Path

import workbench as wb

SIZE = 20_000
REVIEWS = Path(__file__).resolve().parents[2] / "shared" / "data" / "text" / "cebab_reviews.csv"
LATIN = [c + v for c in "bdghjklmnprstv" for v in "aeiou"]
DEVANAGARI = [c + v for c in "कगचजतदपबमरलवसह" for v in ("", "ा", "ि", "ु", "े")]


def name(draw, syllables=LATIN):
    return "".join(draw.choices(syllables, k=4)).title()


def form(draw):
    """One template, with nothing but criteria: the hardest to index."""
    value = name(draw)
    text = f"My name is {name(draw)} and I live in the village of {value} near the old market."
    return text, value, lambda value: {"criteria": "Asks for her phone number."}


def hindi(draw):
    value = name(draw, DEVANAGARI)
    text = f"मेरा नाम {name(draw, DEVANAGARI)} है और हम लोग {value} गाँव में रहते हैं।"
    return text, value, lambda value: {"criteria": f"Confirms the village {value}."}


def calls(draw):
    value = str(draw.randrange(10**9, 10**10))
    text = f"You can always reach me on {value}, which is my husband's phone."
    return text, value, lambda v: {"expected_tool_calls": [{"name": "save", "args": {"phone": v}}]}


def reviews(draw, sentences):
    """Real sentences, two a case, with no expectation at all."""
    value = name(draw)
    first, second = draw.sample(sentences, 2)
    return f"{first} We ate at {value}. {second}", value, lambda value: {}


def near_copy(text, value, draw):
    words = text.split()
    at = draw.choice([at for at, word in enumerate(words) if len(word) > 3 and value not in word])
    word = words[at]
    edit = draw.randrange(5)
    if edit == 0:
        return re.sub(r"[.,।]", "", text).lower() + "!"
    if edit == 1:
        return f"{draw.choice(['Um,', 'Actually,', 'Listen,', 'So'])} {text}"
    words[at] = [word[0] + word[2] + word[1] + word[3:], word[:2] + word[3:], ""][edit - 2]
    return " ".join(words)


def planted(make, size=SIZE):
    draw = random.Random(3)
    made = [make(draw) for _ in range(size * 8 // 10)]
    rows = [{"id": f"case-{n}", "input": t, **wants(v)} for n, (t, v, wants) in enumerate(made)]
    for n in draw.sample(range(len(made)), size // 10):
        text, value, wants = made[n]
        other = make(draw)[1]
        rows.append({"id": f"copy-{n}", "input": near_copy(text, value, draw), **wants(value)})
        rows.append({"id": f"decoy-{n}", "input": text.replace(value, other), **wants(other)})
    return wb.load_cases(rows)


def main():
    sets = {"one template": form, "Hindi": hindi, "tool calls": calls}
    if REVIEWS.exists():
        with REVIEWS.open(encoding="utf-8") as file:
            texts = [row["review"] for row in csv.DictReader(file)]
        sentences = sorted({s for text in texts for s in re.split(r"(?<=[.!?])\s+", text)})
        sentences = [s for s in sentences if len(s.split()) > 4]
        sets["CEBaB sentences"] = lambda draw: reviews(draw, sentences)
    wb.near_duplicates([{"input": "Loads the libraries."}])
    for title, make in sets.items():
        cases = planted(make)
        wall, cpu = time.perf_counter(), time.process_time()
        found = wb.near_duplicates(cases)
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        right = found["id"].str.replace("copy", "case") == found["duplicate_of"]
        decoys, others = (found["id"].str.startswith(kind).sum() for kind in ("decoy", "case"))
        print(
            f"{title:16} {wall:.1f} s ({cpu:.1f} s CPU), {right.sum() / (SIZE // 10):.1%} of "
            f"copies found, {decoys} decoys and {others} other cases merged"
        )


if __name__ == "__main__":
    main()
