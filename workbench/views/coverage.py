"""Which fields of some cases are dimensions, along which their coverage can be shown."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from workbench.errors import InputError, choices
from workbench.records import Case
from workbench.tables.grouping import unify_spellings
from workbench.tables.writer import is_frame
from workbench.text.json_values import as_text

MAX_VALUES = 20
_PROVENANCE = ("seed", "written_by", "review")


def dimensions_of(
    cases: Iterable[Case], names: Sequence[str] | None = None
) -> dict[str, list[str]]:
    """Return the values of the named fields, or else of each field that has a few short ones."""
    typed: dict[str, list[str]] = {}
    for case in cases:
        for name, value in case.fields.items():
            if isinstance(value, str | int | float):
                typed.setdefault(name, []).append(as_text(value))
    found = {name: dict.fromkeys(unify_spellings(values)) for name, values in typed.items()}
    if names is None:
        names = [
            name
            for name, values in found.items()
            if name not in _PROVENANCE
            and 1 < len(values) <= MAX_VALUES
            and max(map(len, values)) <= 40
        ]
    for name in names:
        if name not in found:
            raise InputError(f'No case has the field "{name}". {choices(str(name), found)}')
    return {
        name: sorted(found[name], key=int)
        if all(map(str.isdecimal, found[name]))
        else [*found[name]]
        for name in names
    }


def wanted_cases(source: object) -> Sequence[Case]:
    """Return the cases that a generation set out to write (fields only), if `source` is one."""
    return () if is_frame(source) else getattr(source, "slots", ())
