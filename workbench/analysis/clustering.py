"""Which cases are one unit of evidence: a seed's variations, a conversation's turns, a clip's
conditions, and those that share a field that the user named."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from workbench.records import Case, text_of
from workbench.tables.grouping import group_key
from workbench.tables.scripts import SCRIPT_ID, TURN, script_named_in
from workbench.text.names import find_name

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from numpy.typing import ArrayLike

_SHARED_ID = r"(conversation|conv|session|thread|dialogue|dialog|chat|call|clip)[ _.-]?id"
_UNIT_FIELD = re.compile(rf"(.*\.)?{_SHARED_ID}|conversation", re.I)
MAY_LINK = re.compile(rf'(seed|condition|conversation|script_id|{_SHARED_ID})":', re.I)
"""Found in the JSON of any fields that link cases, so that others need not be parsed."""
_TURN_CASE = re.compile(r"(.*), turn \d+ \(\w{6}\)", re.S)

Link = tuple[int, tuple[str, Any]]
"""A case's position, and something that it has in common with the rest of its cluster."""


def may_be_linked(cases: Sequence[Case]) -> bool:
    """False if each case is surely a cluster of its own. It needs no pandas, which loads slowly."""
    names = {name for case in cases for name in case.fields}
    return any(MAY_LINK.search(f'{name}":') for name in names) or any(
        ", turn " in case.id or len(case.messages) > 2 for case in cases
    )


def cluster_codes(
    ids: Sequence[str],
    fields: pd.DataFrame,
    named: str | None = None,
    conversations: Mapping[int, Case] | None = None,
) -> np.ndarray:
    """For each case, the number of its cluster, counted from 0.

    `fields` has a row for each id. `conversations` has cases by position, in which to look for
    those that continue one another. `named="case_id"` keeps every case apart.
    """
    import numpy as np

    if named == "case_id":
        return np.arange(len(ids))
    links = [*_by_fields(fields, named), *_by_origin(ids, fields), *_by_turns(conversations or {})]
    everyone = np.arange(len(ids))
    if not links:
        return everyone
    nodes = {("id", id): position for position, id in enumerate(ids)}
    shared = [nodes.setdefault(key, len(ids) + len(nodes)) for _, key in links]
    return joined(len(ids), [([*everyone, *(at for at, _ in links)], [*everyone, *shared])])


def joined(size: int, groupings: Sequence[tuple[ArrayLike, ArrayLike]]) -> np.ndarray:
    """The clusters of `size` cases. Each grouping has positions, and a group's number for each."""
    import numpy as np
    import pandas as pd
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    positions, groups, nodes = [], [], size
    for at, group in groupings:
        positions.append(np.asarray(at))
        groups.append(np.asarray(group) + nodes)
        nodes = groups[-1].max() + 1
    ends = np.concatenate(positions), np.concatenate(groups)
    edges = coo_array((np.ones(len(ends[0])), ends), (nodes, nodes))
    return pd.factorize(connected_components(edges, directed=False)[1][:size])[0]


def _values(fields: pd.DataFrame, name: str) -> dict[int, str]:
    """A field as text, by position, where a case has it. 7 and "7" are one."""
    column = find_name(name, fields.columns)
    if column is None:
        return {}
    given = fields[column].reset_index(drop=True).dropna()
    texts = (str(v).removesuffix(".0") if isinstance(v, float) else str(v) for v in given.tolist())
    return {at: text for at, text in zip(given.index, texts, strict=True) if text.strip()}


def scripts_by_position(fields: pd.DataFrame) -> dict[int, str]:
    """The script of each case that is a turn of one."""
    if SCRIPT_ID not in fields:
        return {}
    names, turns = _values(fields, SCRIPT_ID), _values(fields, TURN)
    found = {at: script_named_in({SCRIPT_ID: names[at], TURN: turns.get(at)}) for at in names}
    return {at: name for at, name in found.items() if name is not None}


def _by_fields(fields: pd.DataFrame, named: str | None) -> Iterator[Link]:
    for name in filter(_UNIT_FIELD.fullmatch, fields):
        yield from ((at, (name, value)) for at, value in _values(fields, name).items())
    yield from ((at, (SCRIPT_ID, name)) for at, name in scripts_by_position(fields).items())
    if named:
        given = _values(fields, named if named in fields else f"case_{named}")
        yield from ((at, (named, group_key(value))) for at, value in given.items())


def _by_origin(ids: Sequence[str], fields: pd.DataFrame) -> Iterator[Link]:
    """Each case that was made from another is linked to that one's id."""
    varied, written, asked = (_values(fields, n) for n in ("variation", "written_by", "passage"))
    for at, seed in _values(fields, "seed").items():
        # `generate` only shows its seed as an example, and a bare number seeds a random generator.
        if at in varied or at in asked or not (at in written or seed.isdecimal()):
            yield at, ("id", seed)
    clips, conditions = _values(fields, "clip"), _values(fields, "condition")
    noised = any(ids[at].endswith(f" ({condition})") for at, condition in conditions.items())
    for at, condition in conditions.items():
        if (original := ids[at].removesuffix(f" ({condition})")) != ids[at]:
            yield at, ("id", original)
        elif at in clips and not noised:
            yield at, ("clip", clips[at])
    for at, id in enumerate(ids):
        if ", turn " in id and (found := _TURN_CASE.fullmatch(id)):
            yield at, ("id", found[1])


def _by_turns(cases: Mapping[int, Case]) -> Iterator[Link]:
    """A case is linked to the one that it continues, unless others continue that one differently.

    So a greeting with which many conversations open does not join them.
    """
    holders: dict[int, list[int]] = defaultdict(list)
    sequels: dict[int, set[int]] = defaultdict(set)
    for at, case in cases.items():
        so_far, asked = 0, []
        for message in case.messages:
            so_far = hash((so_far, message["role"], text_of(message)))
            if message["role"] == "user":
                asked.append(so_far)
        if asked:
            holders[asked[-1]].append(at)
        if len(asked) > 1:
            sequels[asked[-2]].add(asked[-1])
    for opening, (sequel, *others) in sequels.items():
        if not others and len(holders.get(opening, ())) == 1:
            for at in (*holders[opening], *holders[sequel]):
                yield at, ("turns", opening)
