"""The local back end, as its callers see it."""

from __future__ import annotations

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.messages import to_openai
from workbench.models.backend import Backend, Reply, Request
from workbench.models.heavy import movable
from workbench.models.local.options import read_options
from workbench.models.local.worker import worker_for
from workbench.records import digest

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


class LocalBackend(Backend):
    """A chat model from the Hugging Face Hub or from a folder."""

    timeout = None
    is_small = True
    is_heavy = True

    def __init__(self, model_id: str, params: dict[str, Any]) -> None:
        read_options(params)
        self._params = dict(params)
        self._source = model_id
        files = []
        if (folder := Path(model_id).expanduser()).is_dir():
            self._source = str(folder.resolve())
            stats = {path.name: path.stat() for path in folder.iterdir() if path.is_file()}
            files = sorted((name, s.st_size, s.st_mtime_ns) for name, s in stats.items())
        self._version = digest(self._source, files)
        self.name = f"local:{model_id}"
        self.server = f"local:{self._source}"
        self.identity = digest("local", self._version, params)

    @movable
    async def send(self, request: Request) -> Reply:
        options = read_options(self._params | (request.params or {}))
        worker = worker_for(self._source, self._version)
        request = replace(request, messages=to_openai(request.messages))
        return await asyncio.wrap_future(worker.submit(request, options))
