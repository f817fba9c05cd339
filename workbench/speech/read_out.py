"""Where one text reads out what the other writes: "KA01" as "K A zero one", or "km" in full.

Normalising a text alone must guess where a number ends. Here the other text shows it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import chain, product

import regex
from rapidfuzz.distance import Indel

from workbench.speech.pairs import spelt_out
from workbench.text import short_forms
from workbench.text.initials import MAX_LETTERS
from workbench.text.orthography import in_one_spelling
from workbench.text.spoken import as_spoken, may_be_in_number
from workbench.text.spoken_numbers import CURRENCIES, UNITS, is_verb
from workbench.text.words import GROUPING, plain_text

MAX_NUMBER_WORDS = 24
MAX_SKIPPED = 6
"""How many wrong words of each text are looked past, for the next that match."""

_TOKEN = regex.compile(
    r"\ba/c\b|\*(?=\d)|\d+(?:st|nd|rd|th)\b|(?:(?<![\w.])\.)?\d+(?:[.:]\d+|,\d\d(?=,\d\d)|,\d{3}(?!\d))*"
    r"|\p{L}[\p{L}\p{M}\p{Cf}]*(?:['’]\p{L}+)?|\p{N}+|[%\p{Sc}@&#°+]"
    r"|(?<=\w)[/_](?=\w)|(?<=\w)\.(?=\p{L}\p{L})|(?<=\p{L}\p{L})\.(?=\p{L})|"
    r"[-−–](?=\p{Sc}?\d)|(?<=\d)[-–](?=\w)|(?<=\d )[-–](?= \d)",
    regex.I,
)
_FIGURE = re.compile(r"(\d*\.?\d+)(st|nd|rd|th)?")
_DATE = re.compile(r"(?<![\d/-])(\d\d?)([/-])(\d\d?)\2(?:\d\d){1,2}(?![\d/-])")
_BEFORE_AMOUNT = CURRENCIES | {"re"}
_IN_NUMBERS = {"oh": "zero", "o": "zero", "so": "sau"}
"""Other words, unless the other text has a figure for them."""
_DAY_OF_MONTH = frozenset([*short_forms.MONTHS, "तारीख", "तारीख़", "tarikh", "tareekh"])
"""A number before one of these is a day."""
_MEASURES = {
    word for short, ways in short_forms.AFTER_NUMBER.items() for word in (short, *chain(*ways))
} - {"k", "x", "by", "into"}
_NEVER_COUNTED = frozenset(["", "है", "हैं", "था", "hai", "hain", "tha", "and", "is", "sir", "please"])
_SKIPS = sorted(product(range(MAX_SKIPPED + 1), repeat=2), key=sum)

Match = tuple[range, range]
"""Tokens of the reference and of the transcript that can be said alike."""


@lru_cache(2**16)
def _plain(token: str) -> str:
    word = GROUPING.sub("", plain_text(in_one_spelling(token)))
    return "-" if word in "−–" else word


class _Text:
    """A text's tokens: its words, its figures and the signs that may be read out."""

    def __init__(self, text: str, language: str | None, is_term: bool = False) -> None:
        self.text = text = spelt_out(text)
        self.language, self.is_term = language, is_term
        self.spans = [found.span() for found in _TOKEN.finditer(text)]
        self.words = [_plain(text[start:end]) for start, end in self.spans]
        dates = [*_DATE.finditer(text)]
        self._days, self._months = ({date.start(part) for date in dates} for part in (1, 3))

    @cached_property
    def openings(self) -> set[str]:
        """Its words, and the first words of their expansions."""
        ways = (way for at in range(len(self.words)) for way in self.expansions(at))
        return {*self.words, *(way[0] for way in ways)}

    def word(self, at: int) -> str:
        return self.words[at] if 0 <= at < len(self.words) else ""

    def part(self, tokens: range) -> str:
        return self.text[self.spans[tokens[0]][0] : self.spans[tokens[-1]][1]] if tokens else ""

    def gap(self, at: int) -> str:
        """What stands before a token, or after the last."""
        end = self.spans[at][0] if at < len(self.spans) else None
        return self.text[self.spans[at - 1][1] if at else 0 : end]

    def runs_on(self, at: int) -> bool:
        """Whether a token follows the one before with no pause."""
        return 0 < at < len(self.words) and self.gap(at).strip() in ("", "-")

    def is_figure(self, at: int) -> bool:
        return self.word(at).lstrip(".")[:1].isdigit()

    def is_number(self, at: int) -> bool:
        word = self.word(at)
        if word in UNITS or self.is_verb(at):
            return False
        if word == "/":
            return self.is_figure(at - 1) and self.is_figure(at + 1)
        return self.is_figure(at) or may_be_in_number(word, self.language)

    def is_verb(self, at: int) -> bool:
        """Whether it is a दो or "do" that `normalise` reads as a verb."""
        if (word := self.word(at)) not in ("दो", "do"):
            return False
        before = self.word(at - 1) if self.runs_on(at) else ""
        return is_verb(before, word, self.word(at + 1) if self.runs_on(at + 1) else "")

    def opens_price(self, at: int) -> bool:
        """Whether a currency stands before its amount."""
        if self.word(at) in _BEFORE_AMOUNT:
            return self.is_number(at + 1) and self.gap(at + 1).strip() in ("", ".")
        return self.runs_on(at + 1) and self.is_number(at + 1) and not self.is_number(at - 1)

    def may_count(self, at: int) -> bool:
        """Whether a number that ends here may count what follows. After a term, anything may."""
        if self.is_term and at + 1 == len(self.words):
            return True
        return self.runs_on(at + 1) and self.word(at + 1) not in _NEVER_COUNTED

    def is_in_code(self, at: int) -> bool:
        """Whether a figure is joined to letters before it, as the 12 of MH12AB is."""
        before = self.word(at - 1)
        return before.isalpha() and before not in CURRENCIES and not self.gap(at)

    def half(self, at: int) -> int:
        """How many tokens from here mean a half, in a word or in figures."""
        if self.words[at : at + 3] == ["1", "/", "2"] and self.word(at + 3) != "/":
            return 3
        return int(self.words[at] in ("0.5", *short_forms.HALF))

    def is_month(self, at: int) -> bool:
        return self.spans[at][0] in self._months

    def is_day(self, at: int) -> bool:
        after = at + 1 + (self.word(at + 1) in ("-", "of"))
        is_by_month = self.word(at - 1) in short_forms.MONTHS or self.word(after) in _DAY_OF_MONTH
        return len(self.words[at].rstrip("stndrh")) < 3 and (
            is_by_month or self.spans[at][0] in self._days
        )

    def expansions(self, at: int) -> frozenset[tuple[str, ...]]:
        word, ways = self.words[at], frozenset[tuple[str, ...]]()
        if word not in short_forms.SHORT_WORDS and word[0].isalnum():
            return ways
        if word in short_forms.NEED_APOSTROPHE and self.part(range(at, at + 1)).isalpha():
            return ways
        follows = self.is_number(at - 1) or self.word(at - 1) in ("sq", "/")
        leads = self.is_figure(at + 1)
        for table, applies in (
            (short_forms.ANYWHERE, not (word == "-" and not self.runs_on(at))),
            (short_forms.AFTER_NUMBER, follows),
            (short_forms.BEFORE_NUMBER, leads or self.word(at - 1) in short_forms.NUMBERED),
            (short_forms.BETWEEN_NUMBERS, follows and self.word(at + 1) != ""),
            (short_forms.BESIDE_NUMBER, follows or leads or self.word(at - 1) in ("-", "of")),
        ):
            ways |= table.get(word, ways) if applies else ways
        return ways


_remembered = lru_cache(2**12)(_Text)


def in_references_wording(reference: str, transcript: str, language: str | None) -> str:
    """Return the transcript, with each part that can be said as the reference's written like it."""
    said, heard = _Text(reference, language), _Text(transcript, language)
    written, last = [], (0, 0)

    def kept(start: int, end: int) -> str:
        """The transcript between two matches. Spaces keep "AB1" from becoming "ABone"."""
        between = "".join(heard.gap(at) + heard.part(range(at, at + 1)) for at in range(start, end))
        between += heard.gap(end)
        before = " " if between[:1].isalnum() or not between else ""
        return before + between + (" " if between[-1:].isalnum() else "")

    for ours, theirs in _in_whole_numbers([*_matches(said, heard)], heard):
        follows = (ours.start, theirs.start) == last
        written += [
            said.gap(ours.start) if follows else kept(last[1], theirs.start),
            said.part(ours),
        ]
        last = ours.stop, theirs.stop
    if last == (len(said.words), len(heard.words)):
        return "".join(written) + said.gap(last[0])
    return "".join(written) + kept(last[1], len(heard.words))


def where_said(term: str, text: str, language: str | None) -> Iterator[tuple[str, bool]]:
    """Yield each part of a text that says a term, and whether more numbers ran on into it."""
    wanted, said = _remembered(term, language, True), _remembered(text, language)
    first = wanted.word(0)
    is_plain = first.isalpha() and not (
        first in UNITS or wanted.is_number(0) or wanted.expansions(0) or wanted.half(0)
    )
    if not first or (is_plain and said.openings.isdisjoint([first, first[0]])):
        return
    for start in range(len(said.words)):
        if said.is_verb(start) and wanted.is_number(0):
            continue
        i, j = 0, start
        while i < len(wanted.words) and (step := _step(wanted, i, said, j)):
            i, j = i + step[0], j + step[1]
        if i == len(wanted.words) and j > start:
            begin, end = start, j
            while _is_one_run(said, begin):
                begin -= 1
            while _is_one_run(said, end):
                end += 1
            yield said.part(range(begin, end)), (begin, end) != (start, j)


def openings(text: str, language: str | None) -> set[str]:
    return _remembered(text, language).openings


def _is_one_run(text: _Text, at: int) -> bool:
    """Whether a token and the one before it may be parts of one number."""
    return text.runs_on(at) and text.is_number(at - 1) and text.is_number(at)


def _matches(said: _Text, heard: _Text) -> Iterator[Match]:
    i = j = 0
    for block in Indel.opcodes(said.words, heard.words).as_matching_blocks():
        while i < block.a or j < block.b:
            starts = ((i + a, j + b) for a, b in _SKIPS if i + a <= block.a and j + b <= block.b)
            for a, b in starts:
                step = _step(said, a, heard, b) if (a, b) != (block.a, block.b) else None
                if step:
                    i, j = a + step[0], b + step[1]
                    yield range(a, i), range(b, j)
                    break
            else:
                i, j = max(i, min(i + MAX_SKIPPED, block.a)), max(j, min(j + MAX_SKIPPED, block.b))
            if i > block.a or j > block.b:
                break
        for a, b in zip(
            range(block.a, block.a + block.size), range(block.b, block.b + block.size), strict=True
        ):
            if a >= i and b >= j:
                i, j = a + 1, b + 1
                yield range(a, i), range(b, j)


def _in_whole_numbers(matches: list[Match], heard: _Text) -> Iterator[Match]:
    """Leave out a match in a run of numbers of which another part is wrong."""
    runs = [0]
    for at in range(1, len(heard.words) + 1):
        runs.append(runs[-1] + (not _is_one_run(heard, at)))
    matched = {at for _, theirs in matches for at in theirs}
    wrong = {runs[at] for at in range(len(heard.words)) if at not in matched}
    return (match for match in matches if wrong.isdisjoint(runs[at] for at in match[1]))


def _splits_amount(said: _Text, i: int, heard: _Text, j: int, size: int) -> bool:
    """Whether the transcript has two figures for one amount, as "20 5000" is for 25,000."""
    before = j - 1 - (heard.word(j - 1) == "-")
    if not (heard.is_figure(before) and heard.is_figure(j) and _is_one_run(said, i)):
        return False
    words = said.words[i - 1 : i + 1]
    whole = as_spoken(" ".join(words), said.language).replace(" ", "")
    is_digit_by_digit = size == len(heard.words[j]) > 2
    return not is_digit_by_digit and whole != "".join(as_spoken(w, said.language) for w in words)


def _step(said: _Text, i: int, heard: _Text, j: int) -> tuple[int, int] | None:
    """Return how many tokens of each text, from these, can be said alike."""
    step = _alike(said, i, heard, j)
    return None if step and _splits_amount(said, i, heard, j, step[0]) else step


def _alike(said: _Text, i: int, heard: _Text, j: int) -> tuple[int, int] | None:
    one, other = said.word(i), heard.word(j)
    if not (one and other):
        return None
    if UNITS.get(one, one) == UNITS.get(other, other):
        return (1, 1) if one not in UNITS or said.opens_price(i) == heard.opens_price(j) else None
    if said.is_figure(i) != heard.is_figure(j) and all(sizes := (said.half(i), heard.half(j))):
        return sizes
    if (size := _read_out(said, i, heard, j)) is not None:
        return 1, size
    if (size := _read_out(heard, j, said, i)) is not None:
        return size, 1
    if size := _price_read_out(said, i, heard, j):
        return 2, size
    if size := _price_read_out(heard, j, said, i):
        return size, 2
    return (1, 1) if said.expansions(i) & heard.expansions(j) else None


def _price_read_out(written: _Text, i: int, spoken: _Text, j: int) -> int | None:
    """Return how many spoken tokens say a currency and its figure. The currency is said last."""
    if written.words[i] not in _BEFORE_AMOUNT or not written.is_figure(i + 1):
        return None
    size = _read_out(written, i + 1, spoken, j)
    return (
        size + 1 if size and UNITS.get(spoken.word(j + size)) == UNITS[written.words[i]] else None
    )


def _read_out(written: _Text, i: int, spoken: _Text, j: int) -> int | None:
    """Return how many spoken tokens say one written token. A sign may take none."""
    word = written.words[i]
    if figure := _FIGURE.fullmatch(word):
        return _figure_read_out(figure, written, i, spoken, j)
    ways = [way for way in written.expansions(i) if way == (*spoken.words[j : j + len(way)],)]
    if ways:
        return max(map(len, ways))
    if (
        1 < len(word) <= MAX_LETTERS
        and word.isascii()
        and spoken.words[j : j + len(word)] == [*word]
    ):
        return len(word)
    before, after = written.word(i - 1), written.word(i + 1)
    is_link = (
        word in ("/", "-", "x") and (before.isdigit() or after.isdigit()) and written.runs_on(i)
    )
    is_fraction = word == "/" and len(before + after) == 2 and written.word(i + 2) != "/"
    is_in_words = spoken.word(j - 1)[:1].isalpha() and spoken.word(j)[:1].isalpha()
    return 0 if is_link and is_in_words and not is_fraction and not written.gap(i) else None


def _figure_read_out(
    figure: re.Match[str], written: _Text, i: int, spoken: _Text, j: int
) -> int | None:
    wanted = as_spoken(figure[0])
    in_date = figure[1].isdigit() and (written.is_day(i) or written.is_month(i))
    if written.is_month(i) and short_forms.MONTHS.get(spoken.words[j]) == int(figure[1]):
        return 1
    if spoken.words[j] in short_forms.FIRST_DAY:
        return 1 if written.is_day(i) and figure[1].lstrip("0") == "1" else None
    if other := _FIGURE.fullmatch(spoken.words[j]):
        return 1 if in_date and other[1].lstrip("0") == figure[1].lstrip("0") else None
    words = ["zero"] if spoken.words[j] == "point" else []
    for at in range(j, min(j + MAX_NUMBER_WORDS, len(spoken.words))):
        word = _IN_NUMBERS.get(spoken.words[at], spoken.words[at])
        if (
            not may_be_in_number(word, spoken.language)
            or spoken.is_figure(at)
            or spoken.is_verb(at)
        ):
            break
        if (at > j and not spoken.runs_on(at)) or (at == j and spoken.words[j] == "so"):
            break
        words.append(word)
        numbers = as_spoken(" ".join(words), spoken.language).split()
        if in_date and [n.rstrip("stndrh") for n in numbers] == [figure[1].lstrip("0")]:
            return at + 1 - j
        spells_it = "".join(numbers) == wanted and all(map(str.isdigit, numbers[:-1]))
        goes_on = spoken.is_number(at + 1) or written.is_in_code(i)
        if spells_it and (goes_on or not _may_be_two(numbers, words, spoken, at)):
            return at + 1 - j
    return None


def _may_be_two(numbers: list[str], words: list[str], spoken: _Text, at: int) -> bool:
    """Whether these are more likely a range, or a count of amounts, than the halves of a figure."""
    if len(numbers) != 2 or numbers[0] == "0" or not numbers[1].isdigit():
        return False
    (low, high), counted = map(int, numbers), spoken.may_count(at)
    is_measured = spoken.word(at + 1) in _MEASURES  # "Two five kg bags"
    is_round = low % 5 == high % 5 == 0 and low < high <= 2 * low
    is_hindi = not words[0].isascii()
    return (
        numbers[1].endswith("00")
        or (is_round and (counted or is_hindi))
        or (counted and (0 <= high - low <= 2 or (is_measured and high < 10)))
    )
