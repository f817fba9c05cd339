"""One reply in the making: which token comes next, and when to stop."""

from __future__ import annotations

import time
from dataclasses import replace

import torch

from workbench.errors import choices
from workbench.messages import read_chat_completion
from workbench.models.backend import Refused, Reply, Request, Weighing
from workbench.models.local.chat import ChatFormat, read_calls
from workbench.models.local.constraint import Constraint, Vocabulary
from workbench.models.local.job import Options
from workbench.records import assistant_message, digest

CLOSING_TOKENS = 256
"""How far past `max_tokens` a reply may run in order to complete its JSON."""
SHORT_STRING_BYTES = 40
"""In the first quarter of those tokens, a string may still grow to this size."""
MIN_REPLY_TOKENS = 16


class Generation:
    def __init__(
        self,
        request: Request,
        options: Options,
        chat: ChatFormat,
        vocabulary: Vocabulary,
        context: int,
    ) -> None:
        if not request.messages:
            raise Refused("There are no messages to reply to.")
        self._options, self._chat, self._ends = options, chat, vocabulary.ends
        self._tools = [] if options.tool_choice == "none" else request.tools or []
        must_call = self._tools_to_choose_from()
        self._must_call = bool(must_call)
        schema = chat.call_schema(must_call) if must_call else request.schema
        self._constraint = None if schema is None else Constraint(schema, vocabulary)

        self.tokens = chat.prompt(request.messages, self._tools, self._must_call)
        self._prompt_size = len(self.tokens)
        self._answers: list[int] = []
        """The first token of each answer, if they are to be weighed and nothing written."""
        self._weighing: Weighing | None = None
        if request.answers and schema is None:
            self._answers = chat.first_tokens(request.answers, self.tokens)
            self._options = options = replace(options, max_tokens=1)
        if self._constraint:
            self.tokens += self._constraint.accept([])
        closing = min(CLOSING_TOKENS, context // 8) if self._constraint else 0
        room = context - closing - len(self.tokens)
        if room < min(options.max_tokens, MIN_REPLY_TOKENS):
            raise Refused(
                f"The prompt has {self._prompt_size:,} tokens, and this model holds {context:,} "
                "with its reply. Shorten the prompt, or choose a model with a longer context."
            )
        self._budget = min(options.max_tokens, room)
        self.capacity = len(self.tokens) + self._budget + closing

        self._random = torch.Generator()
        if options.seed is None:
            self._random.seed()
        else:
            self._random.manual_seed(int(digest(options.seed, request.sample, self.tokens)[:8], 16))
        self._ran_out = False
        self.started = time.perf_counter()

    def advance(self, logits: torch.Tensor, state: torch.Tensor | None) -> bool:
        """Add the next token or tokens. Returns whether the reply is complete."""
        if self._answers:
            kept = None if state is None else state.tolist()
            self._weighing = Weighing(logits[self._answers].log_softmax(-1).tolist(), kept)
            return True
        constraint = self._constraint
        token = self._draw(constraint.mask(logits) if constraint else logits)
        if token in self._ends:
            return True
        if constraint is None:
            self.tokens.append(token)
            if self._options.stop and any(map(self._text().__contains__, self._options.stop)):
                return True
            self._ran_out = len(self.tokens) >= self.capacity
            return self._ran_out
        if (over := len(self.tokens) - self._prompt_size - self._budget) >= 0:
            string_bytes = SHORT_STRING_BYTES if over < CLOSING_TOKENS // 4 else 0
            token = constraint.towards_end(token, string_bytes)
        self.tokens += constraint.accept([token])
        is_full = len(self.tokens) >= self.capacity
        self._ran_out = constraint.cut_short or (is_full and not constraint.complete)
        return constraint.complete or is_full

    def reply(self) -> Reply:
        text = self._text()
        if self._constraint and self._constraint.complete:
            self._constraint.check(text)
        elif not self._constraint:
            found = [text.index(stop) for stop in self._options.stop if stop in text]
            text = text[: min(found, default=None)]
        may_call = self._must_call or (self._tools and not self._constraint)
        # Thinking comes off first, since it may hold the draft of a call.
        said = {"role": "assistant", "content": text}
        choice = {"message": said, "finish_reason": "length" if self._ran_out else "stop"}
        read = read_chat_completion({"choices": [choice]})
        text, calls = read_calls(read.text, self._tools) if may_call else (read.text, [])
        return Reply(
            text=text,
            tool_calls=calls,
            input_tokens=self._prompt_size,
            output_tokens=len(self.tokens) - self._prompt_size,
            cost=0.0,
            latency_s=time.perf_counter() - self.started,
            ending=read.ending,
            detail=read.detail,
            message=read.message | assistant_message(text, calls),
            weighing=self._weighing,
        )

    def _text(self) -> str:
        return self._chat.text(self.tokens[self._prompt_size :])

    def _tools_to_choose_from(self) -> list[str]:
        """The tools of which one must be called; none if the model is free not to."""
        names = [tool["function"]["name"] for tool in self._tools]
        choice = self._options.tool_choice
        if isinstance(choice, str):
            return names if choice == "required" else []
        name = choice["function"]["name"]
        if name not in names:
            raise Refused(f'tool_choice names "{name}", which is no tool. {choices(name, names)}')
        return [name]

    def _draw(self, logits: torch.Tensor) -> int:
        if not self._options.temperature:
            return int(logits.argmax())
        chances = ((logits - logits.max()) / self._options.temperature).softmax(-1)
        if self._options.top_p < 1:
            ranked, order = chances.sort(descending=True)
            chances[order[1:][ranked.cumsum(-1)[:-1] >= self._options.top_p]] = 0
        return int(torch.multinomial(chances, 1, generator=self._random))
