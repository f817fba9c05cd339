"""Time the local back end beside transformers' own `generate`, on the same requests.

python benchmarks/local_model.py [MODEL] [--requests 8] [--skip-generate]

`local_judge.py` measures how well it judges.
"""

import argparse
import asyncio
import time
from contextlib import contextmanager
from functools import partial

from workbench.models.backend import Request
from workbench.models.local import DEFAULT_MODEL, LocalBackend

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
    from workbench.models.local.loading import load, read_chat

    model, tokenizer = load(model_id, partial(read_chat, quantize=False))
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=DEFAULT_MODEL)
    parser.add_argument("--requests", type=int, default=8)
    parser.add_argument("--skip-generate", action="store_true")
    arguments = parser.parse_args()
    conversations = [conversation(number) for number in range(arguments.requests)]
    asyncio.run(time_backend(arguments.model, conversations))
    if not arguments.skip_generate:
        time_generate(arguments.model, conversations)
