"""How often generated cases break their dimensions, with and without the verifiers.

    python benchmarks/generation.py --model local     # resumes where it stopped

"Without" is each case's first draft, and "with" is the accepted cases. The audit below shares no
code with the verifiers. Of the three dimensions, `length` is verified by the judge alone.
"""

import argparse
import json
import random
import unicodedata

import workbench as wb
from workbench.generation.generated import drafts_in
from workbench.stats.intervals import wilson

NAME = "generation-benchmark"
SEEDS = ["reply-eng-01", "reply-dev-02", "reply-rom-04", "extract-eng-04", "extract-dev-01"]
DIMENSIONS = {
    "script": ["english", "devanagari", "romanised"],
    "history_turns": [1, 2],
    "length": {
        "short": "the user's last message has at most 6 words",
        "long": "the user's last message has at least 10 words",
    },
}
HINDI = "hai hain hoon hun hu mera meri mere naam nahi nahin haan ji saal mein ka ki ke se ko aap"


def broken(case):
    """The dimensions that a case breaks."""
    said = [message["content"] for message in case.messages if message["role"] == "user"]
    words = len((case.input or "").split())
    holds = {
        "script": bool(said) and all(script_of(text) == case.fields["script"] for text in said),
        "history_turns": len(said) == case.fields["history_turns"],
        "length": words <= 6 if case.fields["length"] == "short" else words >= 10,
    }
    return {name for name, held in holds.items() if not held}


def script_of(text):
    letters = [unicodedata.name(c, "") for c in text if c.isalpha()]
    if sum(name.startswith("DEVANAGARI") for name in letters) > len(letters) / 2:
        return "devanagari"
    words = {word.strip(".,!?").lower() for word in text.split()}
    return "romanised" if words & set(HINDI.split()) else "english"


def share(count, n):
    return f"{count} of {n}, {wb.Estimate(count / n, *wilson(count, n))}" if n else "no cases"


def report(made):
    firsts = [drafts_in(output)[0].case for output in made.run.stored.outputs().values()]
    print(made, "\n")
    for title, cases in (("Without", list(filter(None, firsts))), ("With", made.cases)):
        faults = [broken(case) for case in cases]
        print(f"{title} the verifiers")
        for name in DIMENSIONS:
            print(f"  {name:14} {share(sum(name in each for each in faults), len(faults))}")
        print(f"  {'any':14} {share(sum(map(bool, faults)), len(faults))}")


def drift(model, max_calls):
    example = wb.example("form_filling")
    made = wb.generate(
        [example[name] for name in SEEDS],
        DIMENSIONS,
        n=24,
        model=wb.model(model, temperature=0.7, seed=0, max_tokens=256),
        tools=example.tools,
        context="A phone assistant asks a mother her name, age, pregnancy, village and phone.",
        tries=2,
        name=NAME,
        resume=True,
        concurrency=12,
        max_calls=max_calls,
    )
    report(made)


def write(request):
    """The mock's script, for everything.py: a new case each time that one is asked for."""
    if "You write test cases" in request["messages"][0]["content"]:
        said = " ".join("".join(random.choices("aeiklmnrstu", k=6)) for _ in range(9))
        return json.dumps({"turns": [{"assistant": "Name?", "user": said}], "criteria": "Asks."})
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default="local")
    parser.add_argument("--max-calls", type=int, help="stop after this many; run again to go on")
    parser.add_argument("--report", action="store_true", help="only report on the last run")
    options = parser.parse_args()
    if options.report:
        report(wb.load_generated(NAME))
    else:
        drift(options.model, options.max_calls)
