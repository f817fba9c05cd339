"""What a user said, as a row of whole words and figures, and which of them were taken back."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import takewhile

from workbench.evaluators.checks.reading import normalise_appearance
from workbench.text.number_words import ENGLISH_CARDINALS
from workbench.text.patterns import compiled
from workbench.text.scripts import respell
from workbench.text.short_forms import with_signs_said
from workbench.text.spoken import as_spoken
from workbench.text.spoken_numbers import PHONE_DIGITS
from workbench.text.words import WORD, word_set

NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
MAX_REPLACEMENT_WORDS = 4

# An address, a date, a time, a fraction or a code is one word, so that no part is taken for it.
_WHOLE = compiled(
    r"(?i)(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+|(?<!\d)(?:\d{4}-\d\d?-\d\d?(?!\d)"
    r"|\d\d?(?:-\d\d?-|\.\d\d?\.)\d{4}(?!\d)|\d+(?:[/:]\d+)+)"
    r"|\b(?!(?:rs|inr)\d)\d*+[a-z]++\d[a-z\d]*(?:\.\d+)?"
)
_CLAUSE_END = compiled(
    r"[!?;।…—\n]|\((?!\d)|(?<!\d)\)|(?<!\b(?i:rs|no|dr|mrs?|ms))\.(?!\d)|,(?!\d)|(?<!\d),| - "
)
_COMMA = re.compile(r",(?!(?:\d\d,)*\d{3}\b)")
"""One that groups no number's thousands."""
_LIST = re.compile(r"\d+(?:,\d+)+")
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)$")
_VERBS = "kar|karwa|likh|de|bata|bhej|badal|daal|bana|कर|लिख|दे|बता|भेज|बदल|डाल|बना"
_REWORDINGS = [
    (compiled(pattern), meant)
    for pattern, meant in [
        (rf"(?i)\b({_VERBS}) (?:do|दो)\b", r"\1"),  # "Likh do" is "write it", and holds no two.
        (r"(?i)\bno\. ?(?=\d)", "number "),
        (r"(?i)(?<=\d) ?k\b", " thousand"),
        (r"(?<=\w)'s\b", ""),
    ]
]
_NUMBER_WORDS = " ".join([*ENGLISH_CARDINALS, "hundred thousand"])

_NOT = word_set("not isnt arent wasnt dont doesnt never nor longer instead")
_NAHI = word_set("nahi nahin nahee nai नहीं नही नाही নয় இல்லை కాదు ಅಲ್ಲ അല്ല નથી ਨਹੀਂ")
_NO = _NAHI | word_set("no nope not na ना")
_CORRECTS = word_set(
    "change update sorry oops actually wait mean meant correction rather make wrong mistake "
    "matlab galti galat maaf balki asal सॉरी मतलब गलती गलत माफ बल्कि असल"
)
_COPULAS = word_set("hai hain hoon hun hu tha thi rehti rehta है हैं हूं था थी रहती रहता आहे")
FILLERS = _COPULAS | word_set(
    "i im am is it its was be should that thats the a an my me in at from of on to live stay "
    "have has any number phone नंबर "
    "called named name age years year old said say please um uh oh yes ok okay but and so ₹ "
    "mera meri main naam umar saal ka ki ke se mein ji haan toh to wo kijiye karna "
    "मेरा मेरी मैं नाम उम्र उमर साल का की के से में जी हां तो वो कीजिए करना"
)
"""Words that may stand between a value and what denies or replaces it."""
_ASIDES = (
    FILLERS
    | _CORRECTS
    | _NO
    | word_set(
        "thanks thank you what again pardon mujhe pata kya dhanyavaad मुझे पता क्या धन्यवाद शुक्रिया"
    )
)
_VERB = re.compile(r"aa|mil|hu[aie]|ho|chal|lag|pahu|kar|आ[यईए]|मिल|हु[आईए]|हो|चल|लग|पहु|कर")


@dataclass(frozen=True, slots=True)
class Word:
    text: str
    message: int
    clause: int
    is_capital: bool
    listed: tuple[str, ...] = ()
    """The numbers of a list such as "2, 5, 7", which may also be one number that was read out."""

    @property
    def is_figure(self) -> bool:
        return any(map(str.isdigit, self.text))


def words_in(text: str, is_hindi: bool, message: int = 0) -> list[Word]:
    """Return a message's words. A number is one word, in figures, however it was said."""
    text = with_signs_said(normalise_appearance(text))
    for pattern, meant in _REWORDINGS:
        text = pattern.sub(meant, text)
    text = respell(_NUMBER_WORDS, text)
    capitals = {word.casefold() for word in WORD.findall(text) if word.istitle()}
    language = "hi" if is_hindi else None
    words, clause, start = list[Word](), 0, 0
    for whole in [*_WHOLE.finditer(text), None]:
        for number, part in enumerate(_clauses(text[start : whole and whole.start()], language)):
            clause += bool(number)
            said = (_ORDINAL.sub("", each) for each in as_spoken(part, language).split())
            lists = _lists(part, language)
            words += [Word(w, message, clause, w in capitals, lists.get(w, ())) for w in said]
        if whole:
            words.append(Word(whole[0].casefold(), message, clause, False))
            start = whole.end()
    return words


def _lists(clause: str, language: str | None) -> dict[str, tuple[str, ...]]:
    """Return each row of numbers with a comma between all, by its digits. A phone's is none."""
    parts = (as_spoken(part, language) for part in _COMMA.split(clause)) if "," in clause else ()
    rows = (tuple(row.split(",")) for row in _LIST.findall(",".join(parts)))
    return {"".join(row): row for row in rows if _may_be_list(row)}


def _may_be_list(row: tuple[str, ...]) -> bool:
    is_even = len(row) > 2 and len({*map(len, row)}) == 1
    return is_even or len("".join(row)) < PHONE_DIGITS


def _clauses(text: str, language: str | None) -> list[str]:
    """Split at punctuation, but not at a comma between numbers, which may be read out as one."""
    clauses, start = [], 0
    for end in _CLAUSE_END.finditer(text):
        before, after = text[start : end.start()].split()[-1:], text[end.end() :][:40].split()[:2]
        sides = as_spoken("".join(before), language), as_spoken(" ".join(after), language)
        if end[0] != "," or not all(side[:1].isdigit() for side in sides):
            clauses.append(text[start : end.start()])
            start = end.end()
    return [*clauses, text[start:]]


@dataclass(frozen=True)
class Mention:
    """The place of a value among all the user's words."""

    words: list[Word]
    start: int
    end: int

    @property
    def own(self) -> list[Word]:
        return self.words[self.start : self.end]

    def before(self) -> list[Word]:
        """The words before it in its clause, the nearest first."""
        return _in_clause(self.words[self.start], self.words[: self.start][::-1])

    def after(self) -> list[Word]:
        return _in_clause(self.words[self.end - 1], self.words[self.end :])

    def is_denied(self) -> bool:
        """As in "not 25" and "25 nahi". But "order 25 nahi aaya" denies something else."""
        before = [word.text for word in self.before() if word.text not in FILLERS]
        if before and before[0] in _NOT:
            return True
        if before[:1] == ["no"] and not (self.own[0].is_figure or self.own[0].is_capital):
            return not any(word.text in _CORRECTS for word in self.before())  # "I have no fever."
        after = [word for word in self.after() if word.text not in FILLERS - _COPULAS]
        if not after or after[0].text not in _NAHI:
            return False
        if len(after) == 1 or after[1].text in _COPULAS | _CORRECTS:
            return True
        return after[1].is_figure if self.own[0].is_figure else not _VERB.match(after[1].text)

    def is_corrected(self, is_expected: Callable[[Mention], bool], echoes: set[int]) -> bool:
        """Whether another value took its place, as in "25, sorry, 26".

        A value that `is_expected` too answers some other question. A bare "no" corrects only in the
        same message, or in those that follow the agent's reading the value back: its `echoes`.
        """
        frame = {word.text for word in self.before()[:3] + self.after()[:1]}
        message, past_unit = self.own[-1].message, self.end + bool(self.after())
        for at in range(self.end, len(self.words)):
            cue = self.words[at]
            if cue.text not in _CORRECTS | _NO:
                continue
            for new in self._replacements(at, frame):
                beside = {word.text for word in new.before()[:1] + new.after()[:1]}
                is_framed = bool(beside & (frame - _NO))
                if cue.message == message:
                    is_about_it = all(word.text in _ASIDES for word in self.words[past_unit:at])
                else:
                    is_next = cue.message == message + 1 and cue.text in _CORRECTS
                    is_about_it = is_next or cue.message in echoes
                # In "25, not 26", it is the later one that is denied.
                is_new = not (new.is_denied() or is_expected(new))
                if (is_about_it or is_framed) and is_new and self._is_like(new):
                    return True
        return False

    def _replacements(self, cue: int, frame: set[str]) -> Iterator[Mention]:
        """Yield what is said straight after a cue, if it is a figure or ends its clause."""
        skipped = _ASIDES | frame
        for at in range(cue + 1, len(self.words)):
            if (word := self.words[at]).message != self.words[cue].message:
                return
            if word.is_figure:
                yield Mention(self.words, at, at + 1)
                return
            if word.text not in skipped:
                rest = _in_clause(word, self.words[at:])
                size = len([*takewhile(lambda each: each.text not in skipped, rest)])
                if size <= MAX_REPLACEMENT_WORDS and all(w.text in skipped for w in rest[size:]):
                    yield Mention(self.words, at, at + size)
                return

    def _is_like(self, other: Mention) -> bool:
        one, two = self.own[0], other.own[0]
        if one.is_figure or two.is_figure:
            sizes = [sum(map(str.isdigit, each.text)) for each in (one, two)]
            return one.text != two.text and min(sizes) > 0 and abs(sizes[0] - sizes[1]) <= 1
        is_same_case = one.is_capital == two.is_capital or not two.text.isascii()
        return is_same_case and one.text != two.text


def _in_clause(word: Word, others: list[Word]) -> list[Word]:
    place = word.message, word.clause
    return [*takewhile(lambda each: (each.message, each.clause) == place, others)]
