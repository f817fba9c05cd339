"""Evaluators that are plain code: free, instant, and the same every time.

To add one, write its function and its `Check` in a module here, and import the function below.
"""

import types as _types
from typing import TYPE_CHECKING

from workbench.evaluators.checks.calls import tool_calls as tool_calls
from workbench.evaluators.checks.data import end_state as end_state
from workbench.evaluators.checks.data import structured as structured
from workbench.evaluators.checks.limits import latency as latency
from workbench.evaluators.checks.limits import length as length
from workbench.evaluators.checks.retrieval import mrr as mrr
from workbench.evaluators.checks.retrieval import ndcg as ndcg
from workbench.evaluators.checks.retrieval import precision as precision
from workbench.evaluators.checks.retrieval import recall as recall
from workbench.evaluators.checks.schemas import json_schema as json_schema
from workbench.evaluators.checks.scripts import script as script
from workbench.evaluators.checks.stated import expected_in_conversation as expected_in_conversation
from workbench.evaluators.checks.text import contains as contains
from workbench.evaluators.checks.text import equals as equals
from workbench.evaluators.checks.text import excludes as excludes
from workbench.evaluators.checks.text import one_of as one_of
from workbench.evaluators.checks.text import regex as regex
from workbench.evaluators.checks.trajectory import ended as ended
from workbench.evaluators.checks.trajectory import keeps_trying as keeps_trying
from workbench.evaluators.checks.trajectory import never_calls as never_calls
from workbench.evaluators.checks.trajectory import no_loop as no_loop
from workbench.evaluators.checks.trajectory import stops as stops
from workbench.evaluators.checks.turn_count import turns as turns

if not TYPE_CHECKING:  # Type checkers take the exports from the imports above.
    __all__ = sorted(n for n, value in globals().items() if isinstance(value, _types.FunctionType))
