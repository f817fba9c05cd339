"""Running the model on the next tokens of several sequences at once.

A pass reads all the weights however few tokens it has, so the new tokens of every sequence are
packed into one row, with no padding. Only attention treats the sequences apart.
"""

from __future__ import annotations

from dataclasses import dataclass
from inspect import signature
from itertools import accumulate
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface

PACKABLE = ("gemma3_text", "granite", "llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3")
"""Architectures in which tokens meet only in plain or sliding-window attention."""

# Not cuDNN's, which is planned anew for each length of sequence, and so at every token.
_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(slots=True, eq=False)
class Sequence:
    tokens: list[int]
    cache: Any
    """The keys and values of the first `done` tokens."""
    done: int = 0


Work = list[tuple[Sequence, int]]
"""Sequences, each with the number of its tokens to take in this pass."""


class PackedNetwork:
    shares_prefixes = True
    max_sequences = 32
    states: torch.Tensor | None = None
    """For each sequence of the latest pass, the hidden state from which its logits came."""

    def __init__(self, model: Any) -> None:
        AttentionInterface.register("workbench_packed", _packed_attention)
        model.set_attn_implementation("workbench_packed")
        self._model = model
        self._dtype = model.model.norm.weight.dtype  # The embeddings may be held in another.
        if model.device.type == "cpu" and self._dtype == torch.bfloat16:
            _lay_out_for_cpu(model)
        model.lm_head.register_forward_pre_hook(
            lambda _, given: setattr(self, "states", given[0][0])
        )
        config = model.config
        width = getattr(config, "head_dim", None)
        self._width = width or config.hidden_size // config.num_attention_heads
        self._shape = (config.num_hidden_layers, 2, 1, config.num_key_value_heads)
        self.bytes_per_token = self.new_cache(1).nbytes

    def new_cache(self, capacity: int) -> torch.Tensor:
        shape = (*self._shape, capacity, self._width)
        return torch.empty(shape, dtype=self._dtype, device=self._model.device)

    def run(self, work: Work) -> torch.Tensor:
        """For each sequence, the logits that follow the tokens taken."""
        tokens = [t for s, count in work for t in s.tokens[s.done : s.done + count]]
        positions = [p for s, count in work for p in range(s.done, s.done + count)]
        ends = list(accumulate(count for _, count in work))
        device = self._model.device
        with sdpa_kernel(_KERNELS):
            return self._model(
                input_ids=torch.tensor([tokens], device=device),
                position_ids=torch.tensor([positions], device=device),
                logits_to_keep=torch.tensor(ends, device=device) - 1,
                use_cache=False,
                packed_work=work,
            ).logits[0]


class _LaidOutLinear(torch.nn.Module):
    """A linear layer whose weights are put in oneDNN's order once, and not at every pass."""

    def __init__(self, linear: torch.nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), 16)
        self._bias = linear.bias

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.ops.mkldnn._linear_pointwise(x, self._weight, self._bias, "none", [], "")


def _lay_out_for_cpu(module: torch.nn.Module) -> None:
    for name, child in module.named_children():
        if type(child) is torch.nn.Linear:
            setattr(module, name, _LaidOutLinear(child))
        else:
            _lay_out_for_cpu(child)


def _packed_attention(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: Any,
    *,
    packed_work: Work,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    counts = [count for _, count in packed_work]
    news = torch.stack([key, value]).split(counts, dim=3)
    outputs = []
    for (sequence, count), asked, new in zip(
        packed_work, query.split(counts, dim=2), news, strict=True
    ):
        start, end = sequence.done, sequence.done + count
        first = max(0, start + 1 - sliding_window) if sliding_window else 0
        layer = sequence.cache[module.layer_idx]
        layer[..., start:end, :] = new
        keys, values = layer[..., first:end, :]
        mask = None
        if count > 1:
            mask = torch.ones(count, end - first, dtype=torch.bool, device=query.device)
            mask.tril_(start - first)
            if sliding_window:
                mask.triu_(start - first - sliding_window + 1)
        elif query.is_cpu and query.dtype == torch.bfloat16:
            asked = asked.expand(-1, -1, 2, -1)  # This kernel is faster on two rows than on one.
        output = scaled_dot_product_attention(
            asked, keys, values, mask, scale=scaling, enable_gqa=key.size(1) != query.size(1)
        )
        outputs.append(output[:, :, :count].transpose(1, 2))
    return torch.cat(outputs, dim=1), None


class PlainNetwork:
    """Any other architecture: one sequence at a time, with the model's own cache."""

    shares_prefixes = False
    max_sequences = 1
    bytes_per_token = 0
    states = None

    def __init__(self, model: Any) -> None:
        self._model = model
        known = signature(model.forward).parameters
        self._cache_name = "cache" if "cache" in known else "past_key_values"

    def new_cache(self, capacity: int) -> None:
        return None

    def run(self, work: Work, **given: Any) -> torch.Tensor:
        [(sequence, count)] = work
        tokens = sequence.tokens[sequence.done : sequence.done + count]
        output = self._model(
            input_ids=torch.tensor([tokens], device=self._model.device),
            use_cache=True,
            **{self._cache_name: sequence.cache},
            **given,
        )
        sequence.cache = output[self._cache_name]
        return output.logits[:, -1]


def network_for(model: Any) -> PackedNetwork | PlainNetwork:
    return PackedNetwork(model) if model.config.model_type in PACKABLE else PlainNetwork(model)
