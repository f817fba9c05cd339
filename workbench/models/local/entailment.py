"""Weighing claims with an entailment model. The pairs of all requests in hand share its passes."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import torch

from workbench.models.backend import Claim, Refused, Reply, Weighing
from workbench.models.local.job import Job
from workbench.text.words import sentences

WINDOW_TOKENS = 512
MAX_STATEMENT_TOKENS = 256
MAX_TEXT_CHARACTERS = 200_000
MAX_PAIRS = 5000
"""For one verdict."""
MAX_UNKNOWN_SHARE = 0.1
MAX_JOBS = 64
PASS_TOKENS = 1024
MAX_PADDING = 1.25
"""How much longer than the shortest pair in a pass the longest may be."""

Pair = tuple[str, str]
"""A text, and a statement about it."""


class Read(NamedTuple):
    odds: float
    """The log-odds that the statement follows."""
    state: torch.Tensor


T = TypeVar("T")
Steps = Generator[list[Pair], list[Read], T]
"""Work that yields pairs, and is sent what the model read in each."""


class _Weighed(NamedTuple):
    odds: float
    """That the claim is met."""
    state: torch.Tensor
    claim: Claim
    text: str
    """What the model read last: the claim's text, or the parts of it that mattered most."""
    parts: int


@dataclass(eq=False)
class _Running:
    job: Job
    steps: Steps[Weighing]
    started: float = field(default_factory=time.perf_counter)
    asked: list[Pair] = field(default_factory=list)
    unread: dict[Pair, dict[str, list[int]]] = field(default_factory=dict)
    read: dict[Pair, Read] = field(default_factory=dict)
    tokens: int = 0


class ClaimBatch:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        self._model, self._tokenizer = model, tokenizer
        labels = {name.lower(): number for number, name in model.config.id2label.items()}
        self._entails = labels.pop("entailment")
        self._others = [*labels.values()]
        self._window = min(tokenizer.model_max_length, WINDOW_TOKENS)
        self._running: list[_Running] = []
        for layer in model.modules():
            if hasattr(layer, "pos_ebd_size"):
                layer.register_forward_pre_hook(_near_distances_only, with_kwargs=True)

    @property
    def busy(self) -> bool:
        return bool(self._running)

    def step(self, waiting: deque[Job]) -> None:
        """Admit what fits, run one pass, and hand back the verdicts that it completes."""
        while waiting and len(self._running) < MAX_JOBS:
            job = waiting.popleft()
            self._running.append(_Running(job, self._weigh(job.request.claims or [])))
            self._advance(self._running[-1])
        self._running = [each for each in self._running if not each.job.future.done()]
        if not self._running:
            return
        chosen = self._plan()
        reads = self._run([each.unread.pop(pair) for each, pair in chosen])
        for (each, pair), read in zip(chosen, reads, strict=True):
            each.read[pair] = read
        for each in self._running:
            self._advance(each)

    def abandon(self) -> list[Job]:
        """Drop everything, after a failure. Returns the jobs that were in hand."""
        jobs, self._running = [each.job for each in self._running], []
        return jobs

    def _advance(self, running: _Running) -> None:
        """Take a job as far as it can go without another pass."""
        try:
            while not running.unread:
                reads: Any = [running.read[pair] for pair in running.asked] or None
                running.asked = running.steps.send(reads)
                if len(running.read) + len(running.asked) > MAX_PAIRS:
                    raise Refused(
                        f"This verdict would take local-judge over {MAX_PAIRS:,} readings. "
                        "Shorten the reply or its context, or use a chat model."
                    )
                for pair in {*running.asked} - running.read.keys():
                    running.unread[pair] = self._tokenizer(*pair, split_special_tokens=True)
                    running.tokens += len(running.unread[pair]["input_ids"])
        except StopIteration as done:
            took_s = time.perf_counter() - running.started
            running.job.settle(Reply("", [], running.tokens, 0, 0.0, took_s, weighing=done.value))
        except Exception as error:  # One malformed request must not end the others.
            unreadable = Refused(f"local-judge can't read this request: {error!r}")
            running.job.settle(error if isinstance(error, Refused) else unreadable)

    def _plan(self) -> list[tuple[_Running, Pair]]:
        """The oldest job's longest pair, with those next below it in length."""
        longest = max(len(each["input_ids"]) for each in self._running[0].unread.values())
        fitting = [
            (size, running, pair)
            for running in self._running
            for pair, encoded in running.unread.items()
            if longest / MAX_PADDING <= (size := len(encoded["input_ids"])) <= longest
        ]
        fitting.sort(key=lambda each: -each[0])
        return [(running, pair) for _, running, pair in fitting[: PASS_TOKENS // longest]]

    def _run(self, encoded: list[dict[str, list[int]]]) -> list[Read]:
        padded = self._tokenizer.pad(encoded, return_tensors="pt", verbose=False)
        with torch.inference_mode():
            output = self._model(**padded.to(self._model.device), output_hidden_states=True)
            logits = output.logits.float()
            odds = logits[:, self._entails] - logits[:, self._others].logsumexp(1)
            # The last layers hold little but the verdict, so a head learns more from this one.
            hidden = output.hidden_states[(len(output.hidden_states) - 1) * 2 // 3].float()
            mask = padded["attention_mask"][..., None]
            states = ((hidden * mask).sum(1) / mask.sum(1)).cpu()
        return [*map(Read, odds.tolist(), states)]

    def _weigh(self, answers: list[list[Claim]]) -> Steps[Weighing]:
        """An answer is as likely as its weakest claim. The likeliest answer's is the evidence."""
        weakest: list[_Weighed | None] = []
        for claims in answers:
            weighed = []
            for claim in claims:
                weighed.append((yield from self._weigh_claim(claim)))
            weakest.append(min(weighed, key=lambda each: each.odds, default=None))
        found = [each for each in weakest if each]
        decided = max(found, key=lambda each: each.odds)
        pieces = [*dict.fromkeys(sentences(decided.text))]
        odds = [decided.odds]
        if len(pieces) > 1:
            odds = [each.odds for each in (yield from _read(decided.claim, pieces))]
        return Weighing(
            [each.odds if each else 0.0 for each in weakest],
            torch.stack([each.state for each in found]).mean(0).tolist(),
            decided.claim,
            tuple(zip(pieces, odds, strict=False)),
            decided.parts,
        )

    def _weigh_claim(self, claim: Claim) -> Steps[_Weighed]:
        """A long text is read in parts, and then the two that lean furthest each way together.

        So one part can meet "It gives the fee", and one part can break "It is never rude".
        """
        text, parts = claim.text, self._parts(claim)
        if len(parts) > 1:
            odds = [each.odds for each in (yield from _read(claim, parts))]
            ends = {odds.index(min(odds)), odds.index(max(odds))}
            text = "\n".join(parts[number] for number in sorted(ends))
        [read] = yield from _read(claim, [text])
        weighed = _Weighed(read.odds, read.state, claim, text, len(parts))
        for excuse in claim.unless:
            if weighed.odds <= 0 and (other := (yield from self._weigh_claim(excuse))).odds > 0:
                weighed = other
        return weighed

    def _parts(self, claim: Claim) -> list[str]:
        """The text if it fits, or else runs of its sentences of which any two fit."""
        if (size := max(len(claim.text), len(claim.statement))) > MAX_TEXT_CHARACTERS:
            raise Refused(
                f"The text has {size:,} characters, and local-judge reads up to "
                f"{MAX_TEXT_CHARACTERS:,}. Shorten it, or use a chat model."
            )
        if (size := len(self._offsets(claim.statement))) > MAX_STATEMENT_TOKENS:
            raise Refused(
                f"The statement to check has {size:,} tokens, and local-judge takes up to "
                f"{MAX_STATEMENT_TOKENS}. Say it in a sentence or two, or use a chat model."
            )
        room = self._window - size - 8
        if len(self._offsets(claim.text, check=True)) <= room:
            return [claim.text]
        half, parts, used = room // 2, list[list[str]](), room
        for sentence in sentences(claim.text):
            starts = [0, *(start for start, _ in self._offsets(sentence)[1:])]
            for first in range(0, len(starts), half):  # Once, unless the sentence is too long.
                count = min(half, len(starts) - first)
                end = starts[first + half] if first + half < len(starts) else None
                if used + count > half:
                    parts.append([])
                    used = 0
                parts[-1].append(sentence[starts[first] : end])
                used += count
        return ["\n".join(part) for part in parts]

    def _offsets(self, text: str, check: bool = False) -> list[tuple[int, int]]:
        encoded = self._tokenizer(
            text,
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
            verbose=False,
        )
        spans = zip(encoded["input_ids"], encoded["offset_mapping"], strict=True)
        unknown = "".join(text[a:b] for id, (a, b) in spans if id == self._tokenizer.unk_token_id)
        if check and sum(map(str.isalpha, unknown)) > MAX_UNKNOWN_SHARE * len(text):
            raise Refused(
                f'local-judge has no tokens for much of this text, such as "{unknown:.20}". '
                "Use a model that knows its script."
            )
        return encoded["offset_mapping"]


def _near_distances_only(layer: Any, args: Any, given: dict[str, Any]) -> Any:
    """DeBERTa attends to 512 distances, however short the text. Leave out those that can't occur.

    The result is the same, in half the time.
    """
    middle = len(given["rel_embeddings"]) // 2
    layer.pos_ebd_size = reach = min(middle, args[0].size(1))
    return args, given | {
        "rel_embeddings": given["rel_embeddings"][middle - reach : middle + reach]
    }


def _read(claim: Claim, texts: list[str]) -> Steps[list[Read]]:
    """Read the claim's statement in each text. The odds are that the claim is met."""
    reads = yield [(text, claim.statement) for text in texts]
    return [Read(each.odds if claim.wanted else -each.odds, each.state) for each in reads]
