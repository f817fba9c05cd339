"""Keeping a reply within a JSON Schema, one token at a time."""

from __future__ import annotations

import json
import re
from functools import cached_property
from typing import Any

import jsonschema
import llguidance
import llguidance.hf
import torch

from workbench.models.backend import Refused

_LAYOUT: Any = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "coerce_one_of": True,
    "lenient": True,
    # Without this, a model that starts to escape Devanagari can only finish with a control code.
    "json_allowed_escapes": 'nt"\\',
}
_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"')
_IN_REASON = re.compile(rb'"reason": "(?:[^"\\]|\\.)*+\Z')
_LONG_NUMBER = re.compile(rb"[\d.]{20}\Z")


class Vocabulary:
    """A model's tokens. Indexing them takes a second, so it waits for the first schema."""

    def __init__(self, tokenizer: Any, size: int, ends: list[int]) -> None:
        self._tokenizer, self.size, self.ends = tokenizer, size, ends

    @cached_property
    def index(self) -> llguidance.LLTokenizer:
        size = max(self.size, len(self._tokenizer))
        return llguidance.hf.from_tokenizer(self._tokenizer, size, self.ends[0])


class Constraint:
    def __init__(self, schema: dict[str, Any], vocabulary: Vocabulary) -> None:
        self._schema = schema
        self._index = vocabulary.index
        self._written = b""
        self.cut_short = False
        """Whether anything but the reason for an answer was closed before the model was done."""
        grammar = llguidance.LLMatcher.grammar_from_json_schema(json.dumps(schema), _LAYOUT)
        self._matcher = llguidance.LLMatcher(self._index, grammar, log_level=0)
        self._raise_if_broken()

    @property
    def complete(self) -> bool:
        return self._matcher.is_stopped()

    def mask(self, logits: torch.Tensor) -> torch.Tensor:
        """Rule out the tokens that would break the schema."""
        allowed = torch.frombuffer(bytearray(self._matcher.compute_logit_bias()), dtype=torch.uint8)
        return logits.masked_fill(allowed[: len(logits)] == 0, -torch.inf)

    def accept(self, tokens: list[int]) -> list[int]:
        """Take these tokens. Returns them, and any after them that the schema dictates."""
        self._matcher.consume_tokens(tokens)
        forced = self._matcher.compute_ff_tokens()
        self._matcher.consume_tokens(forced)
        self._raise_if_broken()
        self._written += self._index.decode_bytes(tokens + forced)
        return tokens + forced

    def towards_end(self, wanted: int, string_bytes: int) -> int:
        """A token that closes what is open, or else `wanted`: a verdict stays the model's own."""
        piece = self._index.decode_bytes([wanted])
        _, in_string, string = _STRING.sub(b"", self._written).partition(b'"')
        if in_string:
            closers = '"' if len(string) >= string_bytes or b'"' in piece else ""
        elif re.fullmatch(rb"[\d.]+", piece) and not _LONG_NUMBER.search(self._written):
            closers = "" if self._written[-1:] != b"[" else "]"
        else:
            closers = "}],"
        for closer in closers:
            token = self._index.greedy_tokenize(closer)[0]
            if self._matcher.validate_tokens([token]):
                if closer.encode() not in piece and not _IN_REASON.search(self._written):
                    self.cut_short = True
                return token
        return wanted

    def check(self, text: str) -> None:
        """Catch what can't be enforced token by token, such as `uniqueItems`."""
        try:
            jsonschema.validate(json.loads(text), self._schema)
        except (ValueError, jsonschema.ValidationError, jsonschema.SchemaError) as error:
            problem = getattr(error, "message", error)
            raise Refused(f"The local model's reply does not fit the schema: {problem}") from error

    def _raise_if_broken(self) -> None:
        if self._matcher.is_error():
            problem = self._matcher.get_error().partition("\n")[0]
            raise Refused(f"A local model can't follow this JSON Schema: {problem}")
