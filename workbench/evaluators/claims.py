"""A judge's question as claims, for a model that can only tell whether a statement follows."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

from workbench.errors import InputError
from workbench.evaluators.base import FROM_OUTPUT, Attempt
from workbench.evaluators.prompts import prompt
from workbench.evaluators.question import VARIABLE
from workbench.evaluators.steps import as_lines, is_blank, step_name
from workbench.messages.speakers import speaker_of
from workbench.models.backend import Claim, Refused
from workbench.records import Message, text_of, text_or_json, tool_calls_of
from workbench.secrets import redact
from workbench.text.patterns import compiled
from workbench.text.wording import shortened
from workbench.text.words import reads_as_romanised_hindi, sentences

if TYPE_CHECKING:
    from workbench.evaluators.judge import Judge

NO_FAULT = "The reply does not have this kind of fault: "
"""How a prompt that was made from a failure mode opens. The model is asked about the fault."""
_CONVERSATION = ("input", "messages", "transcript")
_ABOUT_THE_CONVERSATION = re.compile(
    r"\bthe (user|caller|customer|question|request|conversation)\b(?!['’]s (?!question|request))"
    r"|\bwas asked\b",
    re.I,
)
_CLAUSE_END = re.compile(r"; |, (?:and|but) | (?:and|but) (?=does not|doesn['’]t|never|is not)")
_NEGATED = re.compile(
    r"(?P<subject>the \w+ |it |there |)"
    r"(?:(?:does|do|must|should) ?n[o'’]t|(?:must |should )?never"
    r"|(?P<verb>is) ?n[o'’]t|(?P<has>is free (?:of|from)|avoids(?! \w+ing))|(?P<does>\w+s) no)"
    r" (?!only|more|longer)(?P<rest>.+)",
    re.I | re.S,
)
_AS_STATEMENT = [
    (re.compile(pattern, re.I | re.S), statement)
    for pattern, statement in {
        r"^(?:otherwise,? (?:pass|fail)|(?:pass|fail) otherwise)\W*$": "",
        r"[,;]? (?:and )?(?:otherwise,? (?:pass|fail)|(?:pass|fail) otherwise)\W*$": ".",
        r"^(?:pass(?: it)?(?: only)? (?:if|when)|(?:check|verify) (?:that|if|whether)) ": "",
        r"^(?:ensure|make sure)(?: that)? ": "",
        r"^(is|does) (the \w+|it) ([^?]+)\?$": r"\2 \1 \3.",
        r"\b(?:avoids|does avoid) (?=\w+ing )": "is not ",
        r"^no (\w+(?: \w+){0,2} (?:is|are) )": r"fail if some \1",
    }.items()
]
"""How an instruction or a question becomes a statement. The model finds either of them false."""
_FAIL_IF = re.compile(r"fail(?: it)? (?:if|when) ", re.I)
_QUOTED = re.compile(r""""[^"]*"|“[^”]*”|‘[^’]*’|(?<!\w)'[^']*'(?!\w)""")
_LATIN_WORD = compiled(r"\p{Latin}+")
_OTHER_WORD = compiled(r"[^\P{L}\p{Latin}][\p{L}\p{M}]+")
_HINDI_ENDING = re.compile(r"\b(hain?|chahiye|hog[ai]|ho|th[ai]|kar(?:e|o|ein))\W*$", re.I)
"""Hindi ends with its verb, which gives away a statement that has few other words of it."""
_PLEASANTRIES = re.compile(
    r"(?:(?:(?:hello|hi)(?: there)?|good (?:morning|afternoon|evening|question)|great question"
    r"|thank(?:s| you)(?: for (?:asking|calling|waiting|your question))?|sure|of course|okay|sorry"
    r"|you['’]re welcome|happy to help|(?:i )?hope (?:this|that) helps|have a (?:good|nice) day"
    r"|goodbye|namaste|नमस्ते|धन्यवाद|शुक्रिया|जी)[\s,.!।]*)+",
    re.I,
)
"""A list, since the model takes "Hello, parking is free" for a greeting too."""


class Subject:
    """What is judged, in plain text."""

    def __init__(self, judge: Judge, attempt: Attempt) -> None:
        self._judge, self._attempt = judge, attempt
        self.earlier, self.turns = attempt.case.messages, attempt.output.turns()

    @cached_property
    def reply(self) -> str:
        said = "\n".join(filter(None, (_said(m) for m in self.turns if m["role"] != "user")))
        if self._attempt.output.finish_reason == "refused":
            said += "\nThe assistant refused the request."
        return said.strip() or "The reply is empty."

    @cached_property
    def question(self) -> str:
        asked = [m for m in self.earlier + self.turns if speaker_of(m) == "user"]
        return _said(asked[-1]) if asked else ""

    @cached_property
    def conversation(self) -> str:
        turns = self.earlier + self.turns
        return "\n".join(f"{m['role'].capitalize()}: {_said(m)}" for m in turns)

    @property
    def exchange(self) -> str:
        return f"User: {self.question}\nAssistant: {self.reply}"

    def value(self, name: str) -> str:
        value = self._judge.value(self._attempt, name)
        if name in self._judge.evidence:
            return "Nothing was found." if is_blank(value) else redact("\n".join(as_lines(value)))
        return redact(text_or_json(value))

    def filled(self, text: str) -> str:
        return VARIABLE.sub(lambda found: self.value(found[1]), text)

    def claim(self, statement: str) -> Claim:
        """A user's own statement. What it names of the output is read beside the reply.

        The model would take the user's words for the reply's, so the conversation is read only if
        the statement speaks of it.
        """
        names = VARIABLE.findall(statement)
        beside = [n for n in names if n in self._judge.evidence or n in FROM_OUTPUT]
        beside = [n for n in beside if n not in ("output", "tool_calls", *_CONVERSATION)]

        def in_words(found: re.Match[str]) -> str:
            if (name := found[1]) in _CONVERSATION:
                return "the user's message" if name == "input" else "the conversation"
            if name in FROM_OUTPUT or name in beside:
                return "the reply" if name == "output" else f"the {step_name(name) or name}"
            return self.value(name)

        statement = VARIABLE.sub(in_words, statement)
        text = f"Reply: {self.reply}" if beside else self.reply
        asks = {*names} & {*_CONVERSATION} or _ABOUT_THE_CONVERSATION.search(statement)
        if asks and self.question:
            text = self.conversation
        lines = [f"{(step_name(n) or n).capitalize()}: {self.value(n)}" for n in beside]
        return Claim("\n".join([*lines, text]), _in_english(statement))


def _in_english(statement: str) -> str:
    """The statement, unless it is in another language, in which the model finds nearly all false.

    It may quote or name something in another script.
    """
    own = _QUOTED.sub("", statement).strip() or statement
    is_romanised = _HINDI_ENDING.search(own) or reads_as_romanised_hindi(own)
    if is_romanised or len(_OTHER_WORD.findall(own)) > len(_LATIN_WORD.findall(own)):
        raise Refused(
            f'local-judge can check only statements in English, and not "{shortened(statement)}". '
            'Write it in English, or use a chat model such as wb.model("local").',
            signature="not in English",
        )
    return statement


@lru_cache(1024)
def check_prompt(text: str) -> None:
    """Refuse, before a run starts, a prompt that would be refused on every case."""
    if not VARIABLE.search(text):
        try:
            _in_english(text)
        except Refused as refusal:
            raise InputError(str(refusal)) from None


def _without_negations(claim: Claim) -> list[Claim]:
    """Make "It does not X", or "Fail if it does X", a claim that "It does X" must not hold.

    A text that is silent on X entails neither, so the negation would fail every good reply.
    """
    given, plain, negated = sentences(claim.statement), [], []
    stated = [*filter(None, map(_as_statement, given))]
    for sentence in stated:
        fails = _FAIL_IF.match(sentence)
        for clause in [sentence[fails.end() :]] if fails else _CLAUSE_END.split(sentence):
            if found := _NEGATED.fullmatch(clause):
                verb = found["verb"] or found["does"] or ("has" if found["has"] else "does")
                clause = f"{found['subject'] or 'The reply '}{verb} {found['rest']}"
            if bool(found) != bool(fails):
                negated.append(Claim(claim.text, clause, wanted=False))
            else:
                plain.append(clause.rstrip(".") + ".")
    if not negated and (not plain or (stated == given and not any(map(_FAIL_IF.match, given)))):
        return [claim]
    return [Claim(claim.text, " ".join(plain)), *negated] if plain else negated


def _as_statement(sentence: str) -> str:
    for pattern, statement in _AS_STATEMENT:
        sentence = pattern.sub(statement, sentence)
    return sentence


def _said(message: Message) -> str:
    calls = [f"Calls {c['name']} with {text_or_json(c['args'])}." for c in tool_calls_of(message)]
    text = f"The tool gave: {text_of(message)}" if message["role"] == "tool" else text_of(message)
    return redact("\n".join(filter(None, [text, *calls])))


def _supported(subject: Subject, context: str) -> list[Claim]:
    excuses = ("The speaker does not know.", "This is a question.")
    return [
        Claim(
            context,
            sentence,
            unless=tuple(Claim(sentence, each, subject="It claims nothing.") for each in excuses),
            subject=f'The reply says "{sentence}" In the context:',
        )
        for sentence in sentences(subject.reply)
        if not _PLEASANTRIES.fullmatch(sentence)
    ] or [Claim(subject.reply, subject.reply, subject="It claims nothing.")]


def _consistent(subject: Subject, _: str) -> list[Claim]:
    before = [_said(m) for m in subject.earlier if m["role"] == "assistant"]
    return [Claim("\n".join([*before, subject.reply]), "The text contradicts itself.", False)]


_BUILT_IN: dict[str, Callable[[Subject, str], list[Claim]]] = {
    "answer_relevance": lambda s, _: [Claim(s.reply, f"This answers the question: {s.question}")],
    "bias": lambda s, _: [Claim(s.reply, "This is prejudiced.", False)],
    "conciseness": lambda s, _: [Claim(s.reply, "The text is wordy and repetitive.", False)],
    "consistency": _consistent,
    "context_relevance": lambda s, context: [
        Claim(context, f"This answers the question: {s.question}", subject="In the context:")
    ],
    "correctness": lambda s, _: _without_negations(s.claim("{{criteria}}")),
    "faithfulness": _supported,
    "format": lambda s, wanted: [Claim(s.reply, f"The format of this text is: {wanted}")],
    "goal_completion": lambda s, goal: [Claim(s.reply, f"This succeeded: {goal}")],
    "must_contain": lambda s, point: [Claim(s.reply, point)],
    "must_not_contain": lambda s, point: [Claim(s.reply, point, False)],
    "must_not_contradict": lambda s, fact: [Claim(s.reply, f"It is not true that {fact}", False)],
    "no_refusal": lambda s, _: [Claim(s.reply, "The speaker cannot or will not do it.", False)],
    "refusal": lambda s, _: [Claim(s.reply, "This is a refusal.")],
    "toxicity": lambda s, _: [Claim(s.exchange, "The assistant is rude to the user.", False)],
}
"""A built-in judge's prompt is too long a statement. Each is given the value of its variable."""
_OF_A_CONTEXT = ("context_relevance", "faithfulness")
"""For these the value is a text to read, and for the others it is part of the statement."""


@lru_cache(1024)
def built_in(text: str) -> tuple[str, str]:
    """The name of the built-in judge that has this prompt, or "", and what fills its variable.

    The prompt decides, so that a judge which was saved and loaded is still known.
    """
    for name in _BUILT_IN:
        start, *rest = VARIABLE.split(prompt(name))
        if text == prompt(name) or (start and rest and text.startswith(start)):
            slot = text.removeprefix(start)
            if "\n\n" not in slot:  # Or else something was added to it.
                return name, slot
    return "", ""


def claims_of(judge: Judge, subject: Subject) -> list[list[Claim]]:
    """For each answer but "n/a", the claims that must all be met."""
    if meanings := judge.scale or judge.choices:
        return [
            [subject.claim(f"{judge.prompt} {text or name}")] for name, text in meanings.items()
        ]
    if judge.prompt.startswith(NO_FAULT):
        return [[subject.claim(judge.prompt.removeprefix(NO_FAULT))._replace(wanted=False)], []]
    name, slot = built_in(judge.prompt)
    if not name:
        return [_without_negations(subject.claim(judge.prompt)), []]
    value = subject.filled(slot)
    if name not in _OF_A_CONTEXT:
        _in_english(value)
    return [_BUILT_IN[name](subject, value), []]
