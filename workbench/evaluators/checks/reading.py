"""Finding a text in a reply, ignoring differences in appearance.

Where a reply is ambiguous, `is_in` says no and `may_be_in` says yes, so that no check passes.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cached_property

from workbench.evaluators.checks import amounts, figures, phones
from workbench.text.number_words import SCALES
from workbench.text.orthography import as_meant, as_stem, in_usual_hindi
from workbench.text.patterns import compiled
from workbench.text.words import JOINED_LETTERS, UNSPACED, ascii_digits, nfc, single_spaced

_LOOKS = {
    **JOINED_LETTERS,
    **dict.fromkeys("‘’", "'"),
    **dict.fromkeys("“”", '"'),
    **dict.fromkeys("‐‑‒–−﹣－", "-"),
    "৷": "।",  # A Bengali numeral, which keyboards type for the danda
    "．": ".",
    "／": "/",
}
_INVISIBLE = r"[\xad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufeff\U000e0000-\U000e007f]"
_LOOK = re.compile("|".join([*_LOOKS, _INVISIBLE]))
_EMPHASIS = re.compile(r"(?<![a-zA-Z0-9*_`])(\*{1,3}|_|`)(?=\S)([^*_`\n]+)(?<=\S)\1(?![*_`])")
_FORM = compiled(r"[*`]|^[^\p{L}\p{N}]++$")
_FULL_STOPS = ".!।|॥۔。 "

_SPACED = rf"(?!{UNSPACED})[\p{{L}}\p{{M}}\p{{N}}]"
_WITHIN_WORD = compiled(f"(?<={_SPACED}){_SPACED}")
_DIGITS = re.compile(r"\d+")
_NUMBERING = re.compile(r"(?<!\S)([0-9]{1,2}[.)])(?= \S)")
_PADDED = re.compile(r"\d[-/: ]\w")
"""A day or an hour, which may be written with a zero before it."""
# Between digits, but not after the zero of "05"; or at the point of "2.5", but not of "5.1.2027".
_SURELY_WITHIN_NUMBER = compiled(
    r"(?<=\d)(?<!(?<![\d.:])0)\d|(?:(?<=(?<![\d.])\d+)\.|(?<=(?:(?<![\d.])\d+|^| )\.))\d++(?!\.\d)"
)


def normalise_appearance(text: str) -> str:
    """Without Markdown's emphasis, and with one way to write each letter, dash and digit."""
    if "*" in text or "_" in text or "`" in text:
        text = _EMPHASIS.sub(r"\2", text)
    if text.isascii():
        return text
    text = _LOOK.sub(lambda look: _LOOKS.get(look[0], ""), as_meant(text))
    return ascii_digits(in_usual_hindi(text))


class NormalisedText:
    """One text, in each form in which it is compared. Its lines stay apart."""

    def __init__(self, text: str, ignore_case: bool, as_typed: bool) -> None:
        self.ignore_case, self.as_typed = ignore_case, as_typed
        lines = map(single_spaced, (text if as_typed else normalise_appearance(text)).splitlines())
        self.seen = "\n".join(filter(None, lines))
        self.exact = self._folded(self.seen)
        self._amounts: dict[bool, str] = {}

    def amounts(self, bare_too: bool) -> str:
        if bare_too not in self._amounts:
            text = figures.as_amounts(self.seen, bare_too=bare_too, point=figures.EXACT_POINT)
            self._amounts[bare_too] = self._folded(text)
        return self._amounts[bare_too]

    @cached_property
    def possible(self) -> list[str]:
        """Every way to take its figures, with no unit's letter case kept."""
        text = self.seen.replace("\n", " ")
        text = nfc(text.casefold() if self.ignore_case else text)
        if self.as_typed:
            return [text]
        texts = [figures.ungrouped(text), figures.as_lists(text)]
        return [*dict.fromkeys([*texts, *map(figures.without_zeros, texts)])]

    @cached_property
    def without_numbering(self) -> NormalisedText:
        """Less the 1., 2. and 3. of a list."""
        parts, due = _NUMBERING.split(self.seen), 1
        for at in range(1, len(parts), 2):
            if int(parts[at][:-1]) in (1, due):
                parts[at], due = "•", int(parts[at][:-1]) + 1
        is_list = parts[1::2].count("•") > 1
        return NormalisedText("".join(parts), self.ignore_case, self.as_typed) if is_list else self

    def _folded(self, text: str) -> str:
        text = text if self.as_typed else figures.ungrouped(text)
        return nfc(figures.without_case(text) if self.ignore_case else text)


class SearchText(NormalisedText):
    """A text to look for. One that holds Markdown, or is all punctuation, is taken as typed."""

    def __init__(self, given: str, ignore_case: bool, is_number: bool = False) -> None:
        super().__init__(single_spaced(given), ignore_case, _FORM.search(given) is not None)
        self.given, self.is_number = given, is_number
        self.has_figure = figures.has_figure(self.seen)

    def is_all_of(self, reply: NormalisedText) -> bool:
        """Whether the reply is this text and nothing else, but for a closing full stop."""
        closing = "" if self.as_typed else _FULL_STOPS
        return any(
            text.replace("\n", " ").rstrip(closing) == part.rstrip(closing)
            for part, text in self._pairs(reply)
        )

    def is_in(self, reply: NormalisedText, whole_words: bool) -> bool:
        """Whether the reply surely holds this. A figure must be whole, and have the same sign."""
        if self.exact.isdigit() and len(self.exact) < 3:
            reply = reply.without_numbering
        elif not self.seen.isascii() and self._is_in_another_number(reply):
            return False
        if self.has_figure and phones.is_phone(self.exact):
            found = phones.has_phone(self.exact, reply.exact)
            if found or " " in self.exact:  # A further group would make it another number.
                return found
        cuts = figures.cuts_figure if self.has_figure else None
        return any(_occurs(part, text, cuts, whole_words) for part, text in self._pairs(reply))

    def _is_in_another_number(self, reply: NormalisedText) -> bool:
        """As Marathi's पाच is in पाचशे: neither it nor its figure is left once that is 500."""
        if as_stem(self.exact) not in reply.exact or self.exact in SCALES:
            return False
        if (figure := amounts.in_figures(self.exact)) == self.exact:
            return False
        text = amounts.in_figures(reply.exact)
        return as_stem(self.exact) not in text and not _occurs(
            figure, text, figures.cuts_figure, False
        )

    def may_be_in(self, reply: NormalisedText, whole_words: bool) -> bool:
        """Whether the reply holds this on any reading of its figures."""
        cuts = _SURELY_WITHIN_NUMBER.match if self.has_figure else None
        pairs = ((part, text) for part in self.possible for text in reply.possible)
        if any(_occurs(part, text, cuts, whole_words) for part, text in pairs):
            return True
        if not self.has_figure:
            return False
        is_caseless = self.ignore_case or self.seen.lower() == self.seen.upper()
        is_spelt = is_caseless and not self.as_typed and phones.may_spell(self.seen, reply.seen)
        return is_spelt or self.is_in(reply, whole_words)

    def _pairs(self, reply: NormalisedText) -> Iterator[tuple[str, str]]:
        """Both texts as written, and then with their amounts and their units spelt alike."""
        yield (pair := (self.exact, reply.exact))
        if self.as_typed or not self.has_figure:
            return
        if "." in self.seen or "." in reply.seen:
            part = self._folded(figures.as_amounts(self.seen, bare_too=True))
            yield (pair := (part, reply.amounts(self.is_number)))
        if self.ignore_case and (folded := figures.with_codes_folded(*pair)) != pair:
            yield (pair := folded)
        yield from _respelt(pair)
        # A text in words, which a voice agent may have to use, is found only in words.
        if _DIGITS.search(pair[0]) and pair[0] not in amounts.ALSO_OTHER_WORDS:
            rewritten = amounts.in_figures(pair[0]), amounts.in_figures(pair[1])
            yield from (rewritten, *_respelt(rewritten)) if rewritten != pair else ()


def _respelt(pair: tuple[str, str]) -> Iterator[tuple[str, str]]:
    if not all(digits in pair[1] for digits in _DIGITS.findall(pair[0])[:1]):
        return
    for respell in figures.with_units_joined, figures.with_words_apart, amounts.in_usual_signs:
        if (respelt := (respell(pair[0]), respell(pair[1]))) != pair:
            yield respelt


def _occurs(
    part: str, text: str, cuts: Callable[[str, int], object] | None, whole_words: bool
) -> bool:
    def is_cut(at: int) -> bool:
        return bool((cuts and cuts(text, at)) or (whole_words and _WITHIN_WORD.match(text, at)))

    # Only what a figure counts: the ending of a verb may be its negation.
    flat, part = text.replace("\n", " "), as_stem(part) if cuts and not whole_words else part
    start = flat.find(part)
    while start >= 0:
        is_padded = start and flat[start - 1] == "0" and _PADDED.match(part)
        if not (is_cut(start - 1 if is_padded else start) or is_cut(start + len(part))):
            return True
        start = flat.find(part, start + 1)
    return False
