"""Which numbers side by side are one: "98765-43210" is, and "1-2" is not."""

from __future__ import annotations

from itertools import groupby

PAUSES = (",", "-")
"""What may stand within a number that is read out, from the longer pause to the shorter."""
SAME_NUMBER = "+"
"""Stands between digits that are surely read out, as those of "double five" are."""
PHONE_DIGITS = 10
PIN_DIGITS = 6


def joined(stretch: list[str]) -> list[str]:
    """The numbers in a stretch of whole numbers and pauses."""
    groups = [each for each in stretch if each.isdigit()]
    if len(groups) < 2:
        return groups
    pause = next((each for each in PAUSES if each in stretch), None)
    if pause is None:
        is_one = SAME_NUMBER in stretch or _is_one_number(groups, paused=False)
        return ["".join(groups)] if is_one else groups
    parts = [joined([*part]) for is_pause, part in groupby(stretch, pause.__eq__) if not is_pause]
    apart = [number for part in parts for number in part]
    complete = pause == "," and max(map(len, apart)) >= PHONE_DIGITS
    return ["".join(groups)] if not complete and _is_one_number(groups, paused=True) else apart


def _is_one_number(groups: list[str], paused: bool) -> bool:
    sizes = [*map(len, groups)]
    if max(sizes) >= PHONE_DIGITS:  # Only a country's code, or a zero, belongs with it.
        return groups[:-1] in (["0"], ["1"], ["91"])
    if sizes.count(1) >= 3:  # Two digits are as often a range: "दो तीन दिन".
        return True
    if any(group[0] == "0" and (len(group) > 1 or not paused) for group in groups[1:]):
        return True
    if sum(sizes) >= PHONE_DIGITS:
        return not all(group.endswith("00") for group in groups)
    is_even = not paused and len(set(sizes)) == 1 and sum(sizes) >= PIN_DIGITS
    return is_even and not all(group.endswith("0") for group in groups)
