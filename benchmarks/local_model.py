"""Time the local back end beside transformers' own `generate`, on the same requests.

python benchmarks/local_model.py [MODEL] [--requests 8] [--skip-generate] [--judge N] [--self-test]

--judge N scores the correctness judge instead, on the first N recorded English replies.
--self-test runs every built-in judge on its own good and bad examples.
"""

import argparse
import asyncio
import json
import os
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

import workbench as wb
from workbench.models.backend import Request
from workbench.models.local import DEFAULT_MODEL, LocalBackend

REPLIES = Path(__file__).parents[1] / "datasets/form_filling/replies.jsonl"
MAX_TOKENS = 32
FIELDS = ["name", "age", "village", "district", "phone number", "due date", "clinic", "language"]
SYSTEM = "You enrol callers in a health programme, by voice.\n" + "\n".join(
    f"Step {step}: ask for the caller's {field}. If the answer is unclear, ask once more in "
    f"simpler words. If she would rather not give her {field}, say that this is fine and go on."
    for step, field in enumerate(FIELDS, 1)
)


def conversation(number):
    asked = f"I am caller {number}. Why do you need my {FIELDS[number % len(FIELDS)]}?"
    return [{"role": "system", "content": SYSTEM}, {"role": "user", "content": asked}]


@contextmanager
def timed(label):
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"{label:<36}{time.perf_counter() - wall:7.1f} s {time.process_time() - cpu:7.1f} s CPU")


async def time_backend(model_id, conversations):
    backend = LocalBackend(model_id, {"max_tokens": MAX_TOKENS})
    with timed("import, load and first token"):
        await backend.send(Request([{"role": "user", "content": "Hi"}], params={"max_tokens": 1}))
    with timed("workbench"):
        replies = await asyncio.gather(*(backend.send(Request(c)) for c in conversations))
    read, written = sum(r.input_tokens for r in replies), sum(r.output_tokens for r in replies)
    print(f"  {len(replies)} requests, {read} tokens in, {written} out")


def time_generate(model_id, conversations):
    from workbench.models.local.loading import load

    model, tokenizer = load(model_id)
    tokenizer.padding_side = "left"
    batch = tokenizer.apply_chat_template(
        conversations,
        add_generation_prompt=True,
        padding=True,
        return_dict=True,
        return_tensors="pt",
    ).to(model.device)
    with timed("transformers' generate, one batch"):
        model.generate(**batch, max_new_tokens=MAX_TOKENS, do_sample=False)


def score_judge(model_id, count):
    rows = map(json.loads, REPLIES.read_text(encoding="utf-8").splitlines())
    rows = [row for row in rows if row["script"] == "english"][:count]
    judge = wb.judges.correctness(wb.model(f"local:{model_id}"))
    with tempfile.TemporaryDirectory() as empty, timed("judging"):
        os.environ["WORKBENCH_DIR"] = empty
        passed = wb.evaluate(rows, None, [judge]).scores.set_index("case_id")["passed"]
    for known in (True, False):
        right = [passed[row["id"]] == known for row in rows if row["known_correct"] == known]
        print(f"{'good' if known else 'bad'} replies judged rightly: {sum(right)} of {len(right)}")


def self_tests(model_id):
    model = wb.model(f"local:{model_id}")
    with tempfile.TemporaryDirectory() as empty, timed("judging"):
        os.environ["WORKBENCH_DIR"] = empty
        tests = {name: getattr(wb.judges, name)(model).self_test() for name in wb.judges.__all__}
        counts = pd.concat({name: run.summary() for name, run in tests.items()}).droplevel(1)
    print(counts.pivot(columns="evaluator", values="passed"))
    print(counts.groupby("evaluator")[["passed", "n", "errors"]].sum())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=DEFAULT_MODEL)
    parser.add_argument("--requests", type=int, default=8)
    parser.add_argument("--skip-generate", action="store_true")
    parser.add_argument("--judge", type=int, metavar="N")
    parser.add_argument("--self-test", action="store_true")
    arguments = parser.parse_args()
    if arguments.judge:
        score_judge(arguments.model, arguments.judge)
    elif arguments.self_test:
        self_tests(arguments.model)
    else:
        conversations = [conversation(number) for number in range(arguments.requests)]
        asyncio.run(time_backend(arguments.model, conversations))
        if not arguments.skip_generate:
            time_generate(arguments.model, conversations)
