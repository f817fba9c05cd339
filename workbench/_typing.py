"""What the public functions accept. For type checkers only: import it under `TYPE_CHECKING`."""

from __future__ import annotations

import datetime
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    import pandas as pd
    from langchain_core.language_models import BaseChatModel
    from langchain_core.runnables import Runnable

    from workbench.agents.base import Agent
    from workbench.evaluators.base import Evaluator
    from workbench.records import Case
    from workbench.run import Run

PathLike: TypeAlias = "str | os.PathLike[str]"
TableLike: TypeAlias = "PathLike | pd.DataFrame | Iterable[Mapping[str, Any]]"
"""A file, a frame, a Hugging Face data set or a list of dicts."""
LogsLike: TypeAlias = "TableLike | Sequence[PathLike]"
"""A table, a pattern such as "logs/*.jsonl", or a list of paths."""
TimeLike: TypeAlias = "str | datetime.date | datetime.timedelta"
"""A date, a time, or an age such as "30 days"."""
CasesLike: TypeAlias = "TableLike | Iterable[Case | Mapping[str, Any]]"
ModelLike: TypeAlias = "str | BaseChatModel | Runnable[Any, Any] | None"
"""A chat model or its name. None is the one that `WORKBENCH_MODEL` names."""
AgentLike: TypeAlias = "Agent | Callable[..., Any] | Runnable[Any, Any]"
EvaluatorLike: TypeAlias = "Evaluator | Callable[..., Any] | Runnable[Any, Any]"
EvaluatorsLike: TypeAlias = "EvaluatorLike | Iterable[EvaluatorLike] | Mapping[str, EvaluatorLike]"
RunLike: TypeAlias = "Run | str"
"""A run, or its name or id."""
