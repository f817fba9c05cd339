"""Starts servers that we did not write: Phoenix, and model servers on the smallest chat model."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CONTEXT = 2048

# The model's own template has no place for tools. This one writes them as Hermes models do.
TEMPLATE = """\
{%- if tools %}<|im_start|>system
You can call these tools: {% for tool in tools %}{{ tool | tojson }}{% endfor %}
Write a call as <tool_call>
{"name": ..., "arguments": {...}}
</tool_call><|im_end|>
{% endif %}
{%- for message in messages %}
{%- if message.role == "tool" %}<|im_start|>user
<tool_response>{{ message.content }}</tool_response><|im_end|>
{% else %}<|im_start|>{{ message.role }}
{{ message.content or "" }}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>
{%- endfor %}<|im_end|>
{% endif %}
{%- endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def downloaded():
    from huggingface_hub import snapshot_download

    return Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors", "*.txt"]))


def with_tools(folder, copy):
    """The model, with a template for tools and a description of how its calls are written."""
    shutil.copytree(folder, copy)
    settings = json.loads((copy / "tokenizer_config.json").read_text())
    calls = {"open": "<tool_call>", "close": "</tool_call>", "repeats": True, "content": "json"}
    settings["chat_template"] = TEMPLATE
    settings["response_template"] = {
        "defaults": {"role": "assistant"},
        "start_anchor": "<|im_start|>assistant\n",
        "fields": {
            "tool_calls": calls | {"transform": {"type": "function", "function": "{content}"}},
            "content": {"close": "<|im_end|>", "content": "text"},
        },
    }
    (copy / "tokenizer_config.json").write_text(json.dumps(settings))
    return copy


def write_gguf(folder, path):
    """A Llama-shaped model in llama.cpp's format. conda-forge's build has no converter."""
    import gguf
    from safetensors.torch import load_file

    config = json.loads((folder / "config.json").read_text())
    tokenizer = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary, special = tokenizer["model"]["vocab"], tokenizer["added_tokens"]
    control = {token["content"] for token in special}
    tokens = sorted(vocabulary, key=vocabulary.get)
    kinds = gguf.TokenType
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.CONTROL if each in control else kinds.NORMAL for each in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head = config["hidden_size"] // config["num_attention_heads"]
    for name, tensor in load_file(folder / "model.safetensors").items():
        weights, kind = tensor.float().numpy(), None
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, and not halves.
            weights = weights.reshape(-1, 2, head // 2, weights.shape[1]).swapaxes(1, 2)
            weights = weights.reshape(tensor.shape)
        if weights.ndim == 2:
            weights = gguf.quantize(weights, kind := gguf.GGMLQuantizationType.Q8_0)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weights, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def running(command, log, environment=None, health="health"):
    """Gives the server's base URL once it answers."""
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = spare.getsockname()[1]
    address = f"http://127.0.0.1:{port}"
    command = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with log.open("w") as output:
        server = subprocess.Popen(command, stdout=output, stderr=output, env=environment)
    try:
        deadline = time.monotonic() + 240
        while not _is_up(f"{address}/{health}"):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield f"{address}/v1"
    finally:
        server.kill()
        server.wait()


@contextmanager
def phoenix(python, folder):
    """Gives the address of a Phoenix server with no telemetry, whose files are in `folder`."""
    # Its gRPC port can't be kept to loopback, so it is not opened.
    start = """
import asyncio
from phoenix.server.grpc_server import GrpcServer
GrpcServer.__aenter__ = lambda self: asyncio.sleep(0)
from phoenix.server.main import main
main()"""
    off = ("TELEMETRY_ENABLED", "ALLOW_EXTERNAL_RESOURCES", "ENABLE_MCP_SERVER")
    settings = dict.fromkeys(off, "false") | {"WORKING_DIR": str(folder)}
    settings |= {"DISABLE_AGENT_ASSISTANT": "true", "ALLOWED_SANDBOX_PROVIDERS": "NONE"}
    environment = {f"PHOENIX_{name}": value for name, value in settings.items()}
    environment |= {"PATH": os.environ["PATH"], "HOME": str(folder)}
    with running([python, "-c", start, "serve"], folder / "log", environment, "healthz") as url:
        yield url.removesuffix("/v1")


def _is_up(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True
    return False
