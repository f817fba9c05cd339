"""What programs and people write where a value is missing. Compare in lower case."""

MISSING = frozenset(
    [
        *("", "na", "n/a", "n.a.", "n.a", "<na>", "nan", "nat", "null", "(null)", "\\n"),
        *("undefined", "(blank)", "#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#null!"),
    ]
)
MAYBE_MISSING = frozenset(
    ["none", "nil", "-", "--", "---", "–", "—", "?", ".", "missing", "blank", "skip", "skipped"]
)
"""Missing among numbers or verdicts. Among words, each could be a class."""


def is_missing(cell: object) -> bool:
    """Whether a cell that should hold a number or a verdict says that it has none."""
    text = str(cell).strip().casefold()
    return text in MISSING or text in MAYBE_MISSING
