"""Which of a run's fields sort its cases into groups that are worth comparing."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pandas as pd

from workbench.analysis.summary import case_column
from workbench.errors import one_or_more
from workbench.records import SAMPLE_WEIGHT
from workbench.run import Run
from workbench.tables.cells import as_text, plain
from workbench.traces.columns import LENGTH, OURS, lengths_of

MAX_VALUES = 100
LONGEST_VALUE = 40
NONE = "(none)"

_OF_THE_AGENT = re.compile(r"version|model|release|commit|deploy|variant|provider|agent", re.I)
_OF_THE_OUTCOME = re.compile(
    r"rating|feedback|thumb|score|status|success|resolved|escalat|outcome|verdict|label|fail"
    r"|transfer(red|$)|hand.?(off|over)|disposition|hang.?up|disconnect|abandon"
    r"|(?<![a-z])end(ed)?.?reason|fallback(?!.?(model|provider))",
    re.I,
)


def is_of_the_agent(field: str) -> bool:
    """Such as its version: a change in this is not a change in the traffic."""
    return bool(_OF_THE_AGENT.search(field))


def groupings(run: Run, by: str | Sequence[str] | None) -> pd.DataFrame:
    """One row a case, as text: the fields in `by`, or else all that have a few short values.

    Fields that record how a conversation went are left out, as they would explain any failure.
    """
    tables = run.tables
    if by is not None:
        names = one_or_more(by)
    else:
        names = [
            name
            for name in dict.fromkeys([*tables.fields, LENGTH])
            if name.removeprefix("case_") not in (*OURS, SAMPLE_WEIGHT)
            and not _OF_THE_OUTCOME.search(name)
        ]
    found = {}
    for name in names:
        if name == LENGTH and name not in tables.fields:
            said = run.stored.select("json_extract(record, '$.messages[#-1].content')", "cases")
            column = pd.Series(lengths_of([text for (text,) in said]))
        else:
            column = case_column(tables, name)
        code, values = pd.factorize(column, use_na_sentinel=False)
        if by is None and len(values) > min(MAX_VALUES, max(len(code) / 5, 2)):
            continue
        texts = pd.Series([as_text(plain(value)) or NONE for value in values], dtype=object)
        if by is not None or texts.str.len().max() <= LONGEST_VALUE:
            found[name] = texts.to_numpy()[code]
    return pd.DataFrame(found, index=range(run.stored.plan.cases), dtype=object)
