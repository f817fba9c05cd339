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

import numpy as np
import onnxruntime
import torch
from onnx import StringStringEntryProto, TensorProto, helper
from safetensors import safe_open
from transformers import AutoConfig

QUANTIZABLE = ("deberta-v2", "granite", "llama", "mistral", "olmo2", "qwen2", "qwen3", "smollm3")
"""Architectures whose files name their weights as the model does."""
MIN_WEIGHTS = 200e6
"""A smaller model is light enough as it is."""
BLOCK = 128
MAX_THREADS = 8
"""Each layer has threads of its own."""
ROWS_AT_ONCE = 64


class Int8Linear(torch.nn.Module):
    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None) -> None:
        super().__init__()
        outputs, inputs = weight.shape
        block = gcd(inputs, BLOCK)
        held = _rounded(weight.view(outputs, -1, block))
        sizes: dict[str, Any] = {"K": inputs, "N": outputs, "bits": 8, "block_size": block}
        # At accuracy level 4, the input is rounded to 8 bits too.
        node = helper.make_node(
            "MatMulNBits", ["x", *held], ["y"], domain="com.microsoft", accuracy_level=4, **sizes
        )
        x, y = ([helper.make_tensor_value_info(n, TensorProto.FLOAT, None)] for n in "xy")
        # The graph only names the weights. To write them into it would copy them four times.
        named = [
            TensorProto(
                name=name,
                dims=array.shape,
                data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
                data_location=TensorProto.EXTERNAL,
                external_data=[StringStringEntryProto(key="location", value=name)],
            )
            for name, array in held.items()
        ]
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        graph = helper.make_graph([node], "linear", x, y, named)
        options = onnxruntime.SessionOptions()
        values = [*map(onnxruntime.OrtValue.ortvalue_from_numpy, held.values())]
        options.add_external_initializers([*held], values)
        options.intra_op_num_threads = min(torch.get_num_threads(), MAX_THREADS)
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(
            helper.make_model(graph, ir_version=10, opset_imports=opsets).SerializeToString(),
            options,
            providers=["CPUExecutionProvider"],
        )
        self._bias = None if bias is None else bias.float()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = torch.from_numpy(self._session.run(None, {"x": x.contiguous().numpy()})[0])
        return y if self._bias is None else y.add_(self._bias)


def _rounded(blocks: torch.Tensor) -> dict[str, np.ndarray]:
    """Each block as bytes around 128, and its scale. A few rows at a time stay in the cache."""
    rounded, scales = torch.empty(blocks.shape, dtype=torch.uint8), torch.empty(blocks.shape[:2])
    for start in range(0, len(blocks), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        exact = blocks[rows].to(torch.float32, copy=True)
        scales[rows] = exact.abs().amax(-1).clamp(min=1e-12) / 127
        rounded[rows] = exact.div_(scales[rows, :, None]).add_(128.5)
    return {"weights": rounded.numpy(), "scales": scales.flatten().numpy()}


def release_memory() -> None:
    """Hand back freed blocks, which glibc keeps. In a load, they come to five times the model."""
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
    files: dict[str, Path] = {}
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
            release_memory()
        elif name.endswith("rotary_emb"):  # Its buffers are computed, and in no file.
            model.set_submodule(name, type(layer)(config))
        elif hasattr(layer, "position_ids"):
            layer.position_ids = torch.arange(layer.position_ids.size(1))[None]
    # The embeddings stay as small as they are in the file, since only a few rows are ever read.
    embeddings = model.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, tokens, rows: rows.float())
    rest = {
        name: read(name) if held is embeddings.weight else read(name).float()
        for name, held in model.state_dict(keep_vars=True).items()
    }
    model.load_state_dict(rest, assign=True)
    if (folder / "generation_config.json").exists():
        model.generation_config = type(model.generation_config).from_pretrained(folder)
    return model.eval()
