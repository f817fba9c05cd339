"""An evaluator as a LangChain runnable, which scores one reply with no run and no workspace.

LangChain takes most of a second to import, so it is not a base class. The class is registered as a
`Runnable` once LangChain is in use, and gets that interface from a `RunnableLambda`.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from workbench.errors import InputError, RunStopped, WorkbenchError, choices
from workbench.evaluators import redaction
from workbench.evaluators.base import FROM_OUTPUT, Attempt, Evaluator
from workbench.loops import run_sync
from workbench.messages import Unfinished, require_finished
from workbench.records import Case, Score
from workbench.secrets import redact, redact_error, remember_environment
from workbench.text.json_values import json_copy, simplify_or_name

if TYPE_CHECKING:
    from langchain_core.runnables import Runnable, RunnableConfig

    _Base = Runnable[Mapping[str, Any], Score]
else:
    _Base = object

BATCH_CONCURRENCY = 32
_LANGCHAIN = "langchain_core.runnables.base"
_USUAL_METHODS = re.compile(
    r"a?(batch|stream|transform)\w*|(with|get)_\w+|pipe|map|bind|pick|as_tool"
)
"""These import LangChain. A look for any other attribute, as by `hasattr`, must not."""


class RunnableEvaluator(Evaluator, _Base):
    name: str

    def invoke(
        self, input: Mapping[str, Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> Score:
        """Score one reply. Nothing is stored.

        Args:
            input: The columns of one case, such as `input`, `history` and the prompt's variables,
                with the reply as `output`: text, a message, or whatever an agent may return.
            config: LangChain's settings, such as callbacks.
            **kwargs: Passed to LangChain.

        Returns:
            The score. If the judge gave no verdict, its `status` is "error" and `passed` is None.
        """
        return self._runnable().invoke(input, config, **kwargs)

    async def ainvoke(
        self, input: Mapping[str, Any], config: RunnableConfig | None = None, **kwargs: Any
    ) -> Score:
        """`invoke`, on the caller's event loop.

        Args:
            input, config, kwargs: As for `invoke`.

        Returns:
            The score.
        """
        return await self._runnable().ainvoke(input, config, **kwargs)

    def batch(
        self, inputs: list[Mapping[str, Any]], config: Any = None, **kwargs: Any
    ) -> list[Score]:
        """Score many replies, 32 at a time unless `config` has a `max_concurrency`.

        Args:
            inputs: Each as for `invoke`.
            config: LangChain's settings.
            **kwargs: Passed to LangChain, as `return_exceptions` is.

        Returns:
            The scores, in order.
        """
        if not isinstance(config, list):
            config = {"max_concurrency": BATCH_CONCURRENCY, **(config or {})}
        return run_sync(self._runnable().abatch(inputs, config, **kwargs))

    def _runnable(self) -> Runnable[Mapping[str, Any], Score]:
        from langchain_core.runnables import RunnableLambda

        # LangChain searches a function's closure for runnables, and would find this one for ever.
        return RunnableLambda(partial(self._wait_for_one), partial(self._score_one), self.name)

    def _wait_for_one(self, given: Mapping[str, Any]) -> Score:
        return run_sync(self._score_one(given))

    async def _score_one(self, given: Mapping[str, Any]) -> Score:
        from workbench.agents.outputs import as_output  # Late, to keep `wb.Judge` quick to load.

        remember_environment()
        self.backends()
        case = self._case(given)
        if reason := self.not_applicable(case):
            return Score(status="n/a", reason=reason)
        self.check_case(case)
        try:
            case.output = as_output(given["output"], case.messages)
            require_finished(case.output.finish_reason, "The agent")
        except Unfinished as unfinished:
            return Score(False, reason=redact_error(str(unfinished)), status="agent_error")
        attempt = Attempt(case, case.output)
        try:
            as_is = case.fields.get(redaction.GRADE_AS_IS)
            if not as_is and (loss := redaction.loss_for(self, attempt, output_is_marked=True)):
                raise WorkbenchError(loss)
            score = await self.score(attempt)
        except RunStopped:
            raise
        except WorkbenchError as error:
            return Score(status="error", reason=redact_error(str(error)))
        score.reason = redact(score.reason)
        return score

    def _case(self, given: Any) -> Case:
        from workbench.tables.cases import load_cases

        if not isinstance(given, Mapping) or given.get("output") is None:
            raise InputError(
                f'"{self.name}" was given {redact(repr(given)):.80}. Expected a dict with the '
                'reply as "output", like {"input": "Hi", "output": "Hello!"}.'
            )
        if "output_tool_calls" in given or "output_details" in given:
            raise InputError('Give the whole reply as "output": a message, or a wb.Output.')
        (case,) = load_cases([{"id": "reply", **given, "output": None}])
        for name in case.fields.keys() & {*self.needs}:  # Such as a retriever's documents.
            case.fields[name] = json_copy(case.fields[name], simplify_or_name)
        for name in self.needs:
            is_absent = name not in given and self.from_case(case, name) is None
            if is_absent and name not in FROM_OUTPUT and not self.agent_supplies(case, name):
                raise InputError(f'"{self.name}" asks for "{name}". {choices(name, [*given])}')
        return case

    if not TYPE_CHECKING:

        @property
        def __class__(self):
            # `isinstance` reads this first, which is our chance to register.
            if runnable := getattr(sys.modules.get(_LANGCHAIN), "Runnable", None):
                runnable.register(RunnableEvaluator)
            return type(self)

        def __getattr__(self, name):
            if _USUAL_METHODS.fullmatch(name) or (_LANGCHAIN in sys.modules and name[:1] != "_"):
                from langchain_core.runnables import Runnable

                if hasattr(Runnable, name):
                    return getattr(self._runnable(), name)
            return object.__getattribute__(self, name)

        def __or__(self, other):
            return self._runnable() | other

        def __ror__(self, other):
            return other | self._runnable()
