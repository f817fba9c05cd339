"""A model whose linear layers are 8-bit, and run on ONNX Runtime's kernels for the CPU.

Weights and inputs are scaled in blocks, so the few huge activations of a language model spoil only
their own block, and no request's numbers depend on those that run beside it.
"""

from __future__ import annotations

import ctypes
import sys
from math import gcd
from pathlib import Path
from typing import Any

import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from safetensors import safe_open
from transformers import AutoConfig

QUANTIZABLE = ("deberta-v2", "granite", "llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3")
"""Architectures whose files name their weights as the model does."""
MIN_WEIGHTS = 200e6
"""A smaller model is light enough as it is."""
BLOCK = 128
MAX_THREADS = 8
"""Each layer has threads of its own."""
ROWS_AT_ONCE = 1024


class Int8Linear(torch.nn.Module):
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        outputs, inputs = weight.shape
        block = gcd(inputs, BLOCK)
        blocks = weight.view(outputs, -1, block)
        rounded, scales = (
            torch.empty(blocks.shape, dtype=torch.uint8),
            torch.empty(blocks.shape[:2]),
        )
        for start in range(0, outputs, ROWS_AT_ONCE):  # So that no float32 copy of it is made.
            rows = slice(start, start + ROWS_AT_ONCE)
            exact = blocks[rows].float()
            scales[rows] = exact.abs().amax(-1).clamp(min=1e-12) / 127
            rounded[rows] = (exact / scales[rows, :, None]).round() + 128
        sizes: dict[str, Any] = {"K": inputs, "N": outputs, "bits": 8, "block_size": block}
        # At accuracy level 4, the input is rounded to 8 bits too.
        node = helper.make_node(
            "MatMulNBits", ["x", "w", "s"], ["y"], domain="com.microsoft", accuracy_level=4, **sizes
        )
        x, y = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, None)] for n in "xy")
        held = {"w": rounded, "s": scales.flatten()}
        graph = helper.make_graph(
            [node], "linear", x, y, [numpy_helper.from_array(t.numpy(), n) for n, t in held.items()]
        )
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = min(torch.get_num_threads(), MAX_THREADS)
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
        )
        self._session._model_bytes = None  # A second copy of the weights, for changing provider.
        self._bias = None if bias is None else bias.float()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = torch.from_numpy(self._session.run(None, {"x": x.contiguous().numpy()})[0])
        return y if self._bias is None else y.add_(self._bias)


def _release_memory() -> None:
    """glibc would keep each layer's freed copies, which come to five times the model's size."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def read_quantized(models: Any, folder: Path, always: bool) -> Any:
    """Read the weights one at a time, so that the whole model is never held at full size.

    Returns None for a model that is not to be quantised, or whose files are not as expected.
    """
    config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
    if config.model_type not in QUANTIZABLE or hasattr(config, "quantization_config"):
        return None
    with torch.device("meta"):
        model = models.from_config(config).float()
    if model.num_parameters() < MIN_WEIGHTS and not always:
        return None
    files = {}
    for path in folder.glob("model*.safetensors"):
        with safe_open(path, "pt") as opened:
            files |= dict.fromkeys(opened.keys(), path)
    if not files.keys() >= dict(model.named_parameters()).keys():
        return None

    def read(name: str) -> torch.Tensor:
        if name not in files:  # The output layer shares the embeddings.
            name = "model.embed_tokens.weight"
        with safe_open(files[name], "pt") as opened:
            return opened.get_tensor(name)

    for name, layer in [*model.named_modules()]:
        if type(layer) is torch.nn.Linear and layer.in_features % 16 == 0:
            bias = None if layer.bias is None else read(f"{name}.bias")
            model.set_submodule(name, Int8Linear(read(f"{name}.weight"), bias))
            _release_memory()
        elif name.endswith("rotary_emb"):  # Its buffers are computed, and in no file.
            model.set_submodule(name, type(layer)(config))
        elif hasattr(layer, "position_ids"):
            layer.position_ids = torch.arange(layer.position_ids.size(1))[None]
    rest = {name: read(name).float() for name in model.state_dict()}
    model.load_state_dict(rest, assign=True)
    if (folder / "generation_config.json").exists():
        model.generation_config = type(model.generation_config).from_pretrained(folder)
    return model.eval()
