"""Lists and objects as Python, NumPy, pandas, R and Postgres print them into a cell."""

from __future__ import annotations

import ast
import re
from typing import Any

from workbench.errors import InputError

MAX_DEPTH = 100
TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"

_QUOTED = r"""'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+\""""
_STRING = re.compile(rf"""{_QUOTED}|['"].*""", re.S)  # One that never closes takes all the rest.
_TOKEN = re.compile(rf"""[ub]?(?:{_STRING.pattern})|<U\d+|[^\s\[\](){{}},:='"]++|\S""", re.S)
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_WHOLE = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,999})L?")
_DECIMAL = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_CONSTANTS = {
    **dict.fromkeys(["True", "TRUE", "true", "np.True_"], True),
    **dict.fromkeys(["False", "FALSE", "false", "np.False_"], False),
    **dict.fromkeys(["None", "null", "NULL", "NA", "<NA>", "nan", "NaN", "np.nan"], None),
}
_ARRAYS = r"(?:np\.|numpy\.)?array|tensor|Index|dict_keys|dict_values"
_WRAPPER = re.compile(rf"{_ARRAYS}|list|(?:frozen)?set|(?:np|numpy)\.\w+")
_R_EMPTY = re.compile(r"(?:character|integer|numeric|logical)\(0\)")
_R_CONSOLE = re.compile(r"^ *\[\d+\] +", re.M)
_DOTS = r"(?:\.\.\.|…)"

_SURELY = re.compile(
    rf"""\[|(?:{_ARRAYS})\(\[|c\(\s*["'\d-]|ARRAY\[|{_R_EMPTY.pattern}|\{{\s*"[^"]*"\s*[,}}]"""
)
_PERHAPS = re.compile(r"[({]|(?:c|list|(?:frozen)?set)\(")
_OF_QUOTED = re.compile(rf"""(?:(?:{_ARRAYS}|c)\(|ARRAY(?=\[)|\[)[\s\[(]*(?:\{{\s*)?u?['"]""")
_OF_JSON_PAIRS = re.compile(rf"\{{\s*(?:{_QUOTED})\s*:", re.S)
_OF_NO_PLAIN_ITEMS = re.compile(r"\[\[[^,]*,.*\]\]|(?:c|list)\(\w+ ?=.*\)|\[\w+\(.*\)\]", re.S)
_UNREADABLE = 'looks like a list, but can\'t be read as one. Write it as ["a", "b"]'
_CUT = re.compile(rf"[,\s\[({{]{_DOTS}[,\s]|{_DOTS}[\])}}]")
_SERIES = re.compile(r"\n(?:(?:Name|Length): [^\n]*)?dtype: [\w\[\]]+$")
_POSTGRES_ITEM = re.compile(r'\s*(?:"((?:[^"\\]++|\\.)*+)"\s*|([^",{}]++))(?:,(?!$)|$)', re.S)
MAY_START = frozenset("[({cnatIdlsfiA")
"""The first characters of all that `printed` reads, so that other text costs one look-up."""


class _NoParse(Exception):
    """The text does not follow the grammar."""


def printed(text: str, *, doubtful: bool = False, lone: bool = False) -> Any:
    """The list or object that `text` spells, or None. One that is damaged is an `InputError`.

    `doubtful` adds what could as well be prose or algebra: `[a, b]`, `{a,b}` and `(1, 2)`. `lone`
    adds those with one item, such as `[noise]`.
    """
    if "dtype: " in text and _SERIES.search(text):
        raise InputError("is a pandas column as it is shown on screen. Save it with .tolist()")
    is_sure = bool(_SURELY.match(text))
    if not is_sure and not _PERHAPS.match(text):
        return None
    try:
        value = _parse(text)
    except _NoParse:
        _refuse_damaged(text)
        if lone and _OF_NO_PLAIN_ITEMS.fullmatch(text):
            raise InputError(_UNREADABLE) from None
        value, is_sure = _unquoted(text), is_sure and text[0] == "{"
    if isinstance(value, dict) or (isinstance(value, list) and is_sure):
        return value
    if isinstance(value, list) and doubtful and (lone or len(value) > 1):
        return value
    return None


def _refuse_damaged(text: str) -> None:
    bare = _STRING.sub("''", text)
    is_closed = text[-1] in "])}"
    is_open = sum(map(bare.count, "[({")) > sum(map(bare.count, "])}"))
    has_items = "," in bare or _OF_QUOTED.match(text) or re.match(r"[^a-z]*\d\s+-?\d", bare)
    is_cut = (is_closed and _CUT.search(bare)) or (is_open and re.search(f"{_DOTS}$", text))
    if (text[0] != "(" or re.match(rf"\((?:{_QUOTED}),", text)) and has_items and is_cut:
        raise InputError(
            'is a list that was cut short with "...". Save it whole, as json.dumps does'
        )
    if _OF_QUOTED.match(text) and (is_closed or is_open):
        raise InputError(_UNREADABLE)


def _unquoted(text: str) -> list[Any] | None:
    """`[a, b]` as pandas and Spark show it, or Postgres' `{a,"b c"}`."""
    inner = text[1:-1]
    if text[0] == "[" and text[-1] == "]" and not re.search(r"[\[\]]", inner):
        return [_bare(item) for item in inner.split(", " if ", " in inner else ",")]
    if text[0] != "{" or text[-1] != "}" or _OF_JSON_PAIRS.match(text):
        return None
    items, end = [], 0
    while end < len(inner):
        if not (found := _POSTGRES_ITEM.match(inner, end)) or ": " in (found[2] or ""):
            return None
        items.append(_bare(found[2]) if found[2] else re.sub(r"\\(.)", r"\1", found[1]))
        end = found.end()
    return items


def _bare(item: str) -> Any:
    """Read an unquoted item. Only whole numbers are converted, as 1.10 may be a version."""
    item = item.strip()
    if item == "NULL":
        return None
    return int(item) if _WHOLE.fullmatch(item) and item.isdigit() else item


def _parse(text: str) -> Any:
    if _R_EMPTY.fullmatch(text):
        return []
    if text.startswith('[1] "'):
        text = f"[{_R_CONSOLE.sub('', text)}]"
    elif text.startswith("ARRAY["):  # SQL doubles a quote where Python escapes it.
        text = re.sub(r"(?<=[^\[,\s])''", r"\\'", text.removeprefix("ARRAY"))
    tokens = ["", *reversed(_TOKEN.findall(text))]  # A stack, with "" for the end.
    value = _value(tokens, 0)
    if len(tokens) > 1:
        raise _NoParse
    return value


def _value(tokens: list[str], depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise InputError(TOO_DEEP)
    if not (token := tokens.pop()):
        raise _NoParse
    if len(token) > 1 and token[-1] in "'\"":
        try:
            string = ast.literal_eval(token) if "\\" in token else token.lstrip("ub")[1:-1]
            return string.decode() if isinstance(string, bytes) else string
        except (ValueError, SyntaxError):
            raise _NoParse from None
    if token in _CLOSERS:
        return _items(tokens, _CLOSERS[token], depth + 1)
    if tokens[-1] == "(" and (token == "c" or _WRAPPER.fullmatch(token)):
        tokens.pop()
        items = _items(tokens, ")", depth + 1)
        is_vector = token == "c" or (token == "list" and not any(type(i) is list for i in items))
        return items[0] if len(items) == 1 and not is_vector else items
    if token in _CONSTANTS:
        return _CONSTANTS[token]
    if _WHOLE.fullmatch(token):
        return int(token.removesuffix("L"))
    if _DECIMAL.fullmatch(token):
        return float(token)
    raise _NoParse


def _items(tokens: list[str], closer: str, depth: int) -> Any:
    """Parse items up to `closer`. They are all separated by commas, or all by spaces."""
    items, pairs, commas = [], {}, set()
    while tokens[-1] != closer:
        if closer == ")" and tokens[-1] == "dtype" and tokens[-2] == "=" and len(tokens) > 3:
            del tokens[-3:]
            continue
        item = _value(tokens, depth)
        if closer == "}" and tokens[-1] == ":" and not isinstance(item, list | dict):
            tokens.pop()
            pairs[item] = _value(tokens, depth)
        else:
            items.append(item)
        if tokens[-1] != closer:
            commas.add(tokens[-1] == ",")
        if tokens[-1] == ",":
            tokens.pop()
    tokens.pop()
    if (items and pairs) or (False in commas and (True in commas or closer != "]")):
        raise _NoParse
    return pairs if closer == "}" and not items else items
