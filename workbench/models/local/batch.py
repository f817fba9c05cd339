"""The replies being written together. Requests join and leave between passes of the model."""

from __future__ import annotations

import time
from collections import deque
from typing import Any

import torch
from rapidfuzz.distance import Prefix

from workbench.models.backend import Refused
from workbench.models.local.chat import ChatFormat
from workbench.models.local.constraint import Vocabulary
from workbench.models.local.generation import Generation
from workbench.models.local.job import Job
from workbench.models.local.network import Sequence, Work, network_for
from workbench.models.local.quantizing import release_memory

CACHE_BYTES = 0.8e9
"""The most that keys and values take, unless a single request needs more."""
MAX_KEPT = 32
WORTH_WAITING_TOKENS = 16


class Batch:
    def __init__(self, model: Any, tokenizer: Any) -> None:
        config = model.config.get_text_config()
        ends = model.generation_config.eos_token_id
        ends = [tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        self._vocabulary = Vocabulary(
            tokenizer, config.vocab_size, [end for end in ends if end is not None]
        )
        self._chat = ChatFormat(tokenizer)
        self._network = network_for(model)
        self._context = getattr(config, "max_position_embeddings", tokenizer.model_max_length)
        # A pass can't be interrupted, so it is kept to about a second.
        self._pass_tokens = 256 if model.device.type == "cpu" else 2048
        self._cache_bytes = CACHE_BYTES
        if model.device.type == "cuda":
            self._cache_bytes = torch.cuda.mem_get_info()[0] / 2
        self._next: tuple[Job, Generation] | None = None
        self._running: dict[Sequence, tuple[Job, Generation]] = {}
        self._kept: deque[Sequence] = deque(maxlen=MAX_KEPT)
        """Finished sequences, oldest first, whose beginnings later prompts may share."""

    @property
    def busy(self) -> bool:
        return bool(self._running or self._next)

    def step(self, waiting: deque[Job]) -> None:
        """Admit what fits, run one pass, and hand back the replies that it completes."""
        for sequence, (job, _) in list(self._running.items()):
            if job.future.cancelled():
                self._retire(sequence)
        with torch.inference_mode():
            self._admit(waiting)
            if not (work := self._plan()):
                return
            logits = self._network.run(work).float().cpu()
            states = self._network.states
            for row, (sequence, count) in enumerate(work):
                sequence.done += count
                if sequence.done == len(sequence.tokens):
                    self._advance(sequence, logits[row], None if states is None else states[row])

    def abandon(self) -> list[Job]:
        """Drop everything, after a failure. Returns the jobs that were in hand."""
        jobs = [job for job, _ in [*self._running.values(), *filter(None, [self._next])]]
        self._running, self._next = {}, None
        self._kept.clear()
        return jobs

    def _admit(self, waiting: deque[Job]) -> None:
        while (waiting or self._next) and len(self._running) < self._network.max_sequences:
            if self._next is None:
                self._prepare(waiting.popleft())
            elif self._next[0].future.cancelled() or self._start(*self._next):
                self._next = None
            else:
                return

    def _prepare(self, job: Job) -> None:
        if job.future.cancelled():
            return
        try:
            parts = self._chat, self._vocabulary, self._context
            self._next = job, Generation(job.request, job.options, *parts)
        except Exception as error:  # One malformed request must not end the others.
            unreadable = Refused(f"The local model can't read this request: {error!r}")
            job.settle(error if isinstance(error, Refused) else unreadable)

    def _start(self, job: Job, generation: Generation) -> bool:
        """Start from the longest prefix already computed, unless it is better to wait."""
        if sum(len(s.tokens) - s.done for s in self._running) >= self._pass_tokens:
            return False
        if self._running and not self._has_room(generation.capacity, list(self._running)):
            return False
        prompt = generation.tokens[:-1]  # The last token is run anyway, for its logits.
        others = [*self._running, *reversed(self._kept)]
        shared = {s: Prefix.similarity(s.tokens, prompt) for s in others}
        donor = max(others, key=lambda s: min(shared[s], s.done), default=None)
        reused = min(shared[donor], donor.done) if donor else 0
        if any(shared[s] > reused + WORTH_WAITING_TOKENS for s in self._running):
            return False

        while self._kept and not self._has_room(generation.capacity, [*self._running, *self._kept]):
            self._kept.popleft()
        sequence = Sequence(generation.tokens, self._network.new_cache(generation.capacity), reused)
        if donor:
            sequence.cache[..., :reused, :] = donor.cache[..., :reused, :]
        generation.started = time.perf_counter()
        self._running[sequence] = job, generation
        return True

    def _has_room(self, tokens: int, beside: list[Sequence]) -> bool:
        held = sum(sequence.cache.nbytes for sequence in beside)
        return held + tokens * self._network.bytes_per_token <= self._cache_bytes

    def _plan(self) -> Work:
        """Replies under way go first, and prompts fill the rest of the pass."""
        work, left = [], self._pass_tokens
        for sequence in self._running:
            if count := min(len(sequence.tokens) - sequence.done, left):
                work.append((sequence, count))
                left -= count
        return work

    def _advance(
        self, sequence: Sequence, logits: torch.Tensor, state: torch.Tensor | None
    ) -> None:
        job, generation = self._running[sequence]
        try:
            if not generation.advance(logits, state):
                return
            job.settle(generation.reply())
        except Refused as error:
            job.settle(error)
        self._retire(sequence)

    def _retire(self, sequence: Sequence) -> None:
        del self._running[sequence]
        if self._network.shares_prefixes:
            self._kept.append(sequence)
        release_memory()
