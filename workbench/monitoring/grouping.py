"""Grouping notes and reasons into modes: by a chat model, else by embeddings, else by words."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from workbench.engine import Evaluation, NewRun, RunOptions
from workbench.errors import RunStopped
from workbench.evaluators.prompts import filled
from workbench.loops import run_sync
from workbench.models import embeddings
from workbench.models.backend import Backend, Request
from workbench.models.structured import TEXT, ask_json, object_schema
from workbench.records import Case, Output, digest
from workbench.run import Run
from workbench.stats.topics import cosines, topics, word_vectors
from workbench.store.modes import Naming
from workbench.store.runs import note_sources
from workbench.text.wording import one_line

OTHER = "Other"
"""The name, and the id, of the notes that are in no mode."""
NO_REASON = "No reason given"
MAX_NAME_LENGTH = 70
MAX_MODES = 12
REASONS_SHOWN = 40
MAX_ASKED = 1000
"""Past this many different texts, one goes where the most typical with like words went."""
ALIKE = 0.3
"""The least mean cosine between two groups of embeddings that are merged."""
_ANY_FAULT = (
    "The assistant made a mistake in its reply",
    "Something went wrong in this conversation",
    "The bot's answer to the user was bad",
    "It did not do the right thing",
    "सहायक ने जवाब में गलती की",
    "इस बातचीत में कुछ गड़बड़ हुई",
    "बॉट का जवाब खराब था",
    "उसने सही काम नहीं किया",
)
_ANY_USER = (
    *("the customer", "the user", "the caller", "to the customer"),
    *("ग्राहक", "उपयोगकर्ता", "कॉलर", "ग्राहक को"),
)
"""Any note may say as much as these two, so their directions are taken out of its embedding."""


class Mode(NamedTuple):
    name: str
    fault: str
    """A person's or a model's sentence on it, or nothing."""
    typical: str
    """Its most typical note on a tuning item, a person's before a judge's; or nothing."""


class Grouping(NamedTuple):
    notes: pd.DataFrame
    """For each note: its `mode`'s id, how `typical` it is of that, and its `kind`, which is its
    mode or, in "Other", its like notes."""
    modes: dict[str, Mode]


class Grouper:
    """Groups a run's notes. Asked again, it calls a model only for the texts that are new."""

    def __init__(
        self,
        run: Run,
        most: int,
        chat: Backend | None = None,
        options: RunOptions | None = None,
        *,
        by_meaning: bool = True,
    ) -> None:
        self._run, self._most, self._options = run, most, options or {}
        self._embedder = embeddings.embedding_model() if by_meaning else None
        # A small model sorts worse than embeddings do, and a small judge can't write at all.
        self._chat = chat if by_meaning and chat and not chat.is_small else None
        self._no_embedder = "Install the local extra, or pass a hosted model=, to group by meaning."
        self._vectors: dict[str, np.ndarray] = {}
        self._proposed: dict[str, Naming] = {}
        self._from_sealed: set[str] = set()
        self._sorted: dict[str, str | None] = {}

    @property
    def method(self) -> str:
        """How it groups, as a sentence."""
        if name := self._chat.name if self._chat else self._embedder:
            return f"Grouped by meaning, with {name}."
        return f"Grouped by words alone. {self._no_embedder}"

    def group(self, notes: pd.DataFrame, named: Mapping[str, Naming]) -> Grouping:
        """Group notes around the modes that people have made.

        `notes` has `note weight case_id sealed is_human mode`. A note with a `mode`, which is an id
        in `named`, stays there and draws its like to it.
        """
        if notes.empty:
            return Grouping(notes[["mode"]].assign(typical=0.0, kind=""), {})
        texts = _distinct(notes)
        made = [id for id in notes["mode"].dropna().unique() if id != OTHER]
        named = {id: named.get(id, Naming()) for id in made}
        words = word_vectors([*texts.index])
        texts["topic"], texts["typical"] = topics(words, texts["weight"].to_numpy())
        # One from each topic in turn, so that a rare kind is among those that a model sees.
        ranked = texts.sort_values(["typical", "weight"], ascending=False, kind="stable")
        turn = ranked.groupby("topic").cumcount().to_numpy() * ranked["mode"].isna().to_numpy()
        asked = ranked.iloc[np.lexsort((ranked["topic"] % len(texts), turn))].head(MAX_ASKED)

        vectors = self._embedded([*asked.index]) if len(texts) > 1 and not self._chat else None
        if vectors is None:
            seen, vectors = texts, words
        else:
            topic, _ = topics(vectors, asked["weight"].to_numpy(), ALIKE)
            seen = asked.assign(topic=topic)
        if self._chat:
            known, _ = _modes(notes, seen, vectors, named)
            said = self._by_model(self._chat, asked, {id: known[id] for id in made})
            named = self._proposed | named
        else:
            said = self._by_likeness(seen, vectors, len(named))
        said = said.reindex(ranked.index)
        nearest = said.groupby(ranked["topic"]).transform("first").where(ranked["topic"] >= 0)
        mode = _or(notes["mode"], _or(_or(said, nearest), OTHER).reindex(notes["note"]).to_numpy())

        modes, typical = _modes(notes.assign(mode=mode), seen, vectors, named)
        for id in self._from_sealed.intersection(modes).difference(made):
            modes[id] = modes[id]._replace(fault="")
        topic = notes["note"].map(seen["topic"]).fillna(-1)
        kind = mode.where(mode != OTHER, topic.astype(str).where(topic >= 0, notes["note"]))
        return Grouping(pd.DataFrame({"mode": mode, "typical": typical, "kind": kind}), modes)

    def _embedded(self, texts: list[str]) -> np.ndarray | None:
        if not self._embedder:
            return None
        if new := [text for text in (*_ANY_FAULT, *_ANY_USER, *texts) if text not in self._vectors]:
            try:
                self._vectors.update(zip(new, embeddings.embed(self._embedder, new), strict=True))
            except RunStopped as error:  # As with no connection. `method` says so.
                self._embedder, self._no_embedder = None, str(error)
                return None
        found, *shared = (
            np.array([self._vectors[text] for text in own])
            for own in (texts, _ANY_FAULT, _ANY_USER)
        )
        basis, _ = np.linalg.qr(np.column_stack([each.mean(axis=0) for each in shared]))
        found -= found @ basis @ basis.T
        return found / np.linalg.norm(found, axis=1, keepdims=True)

    def _by_likeness(self, texts: pd.DataFrame, vectors: Any, taken: int) -> pd.Series:
        """Each text's mode: that of the nearest placed text in its topic, or else a new one."""
        said, room = texts["mode"].to_numpy(object, copy=True), self._most - taken
        is_free, count = texts["mode"].isna().to_numpy(), texts["count"].to_numpy()
        draws = ~is_free & (said != OTHER)
        said[is_free] = OTHER
        # A lone note makes a mode only where there are so few that each can have its own.
        least = 2 if count.sum() > self._most else 1
        for topic, own in sorted(texts.groupby("topic").indices.items()):
            free, placed = own[is_free[own]], own[draws[own]]
            if topic < 0 or not len(free):
                continue
            if len(placed):
                said[free] = said[placed[cosines(vectors[free], vectors[placed]).argmax(axis=1)]]
            elif room > 0 and count[free].sum() >= least:
                said[free], room = digest(self._run.id, sorted(texts.index[free])), room - 1
        return pd.Series(said, texts.index, dtype=object)

    def _by_model(self, chat: Backend, texts: pd.DataFrame, known: dict[str, Mode]) -> pd.Series:
        """The model places new texts in the modes that there are, and names more for the rest.

        It names them from tuning items first, so that those sentences may become a judge's prompt.
        """
        free = texts[texts["mode"].isna()]
        in_use = {self._sorted.get(text) for text in free.index} - known.keys()
        self._proposed = {id: each for id, each in self._proposed.items() if id in in_use}
        kinds = {id: Naming(each.name, each.fault or each.typical) for id, each in known.items()}
        kinds |= self._proposed
        alive = {*kinds, OTHER, None}
        left = free[[self._sorted.get(text, "") not in alive for text in free.index]]
        if len(left) and kinds:
            self._sorted |= self._sort(chat, left, kinds)
        for sealed in (False, True) if len(left) else ():
            left = free[[self._sorted.get(text) not in kinds for text in free.index]]
            shown, room = left[left["sealed"] == sealed], self._most - len(kinds)
            if shown.empty or room < 1:
                continue
            taken = {each.name.casefold() for each in kinds.values()}
            found = _propose(shown.head(REASONS_SHOWN), room, chat)
            new = {digest(each, [*shown.index]): each for each in found}
            if new := {id: each for id, each in new.items() if each.name.casefold() not in taken}:
                self._proposed |= new
                self._from_sealed.update(new if sealed else ())
                kinds |= new
                self._sorted |= self._sort(chat, left, kinds)
        return _or(texts["mode"], np.array([self._sorted.get(t) for t in texts.index], object))

    def _sort(
        self, chat: Backend, texts: pd.DataFrame, kinds: dict[str, Naming]
    ) -> dict[str, str | None]:
        """Each text's mode, or None where the model gave no answer."""
        kinds = kinds | {OTHER: Naming(OTHER, "A fault that is unlike all of those.")}
        ids, names = [*kinds], [each.name for each in kinds.values()]
        folded = [name.casefold() for name in names]
        listed = "\n".join(f"- {each.name}: {one_line(each.fault, 300)}" for each in kinds.values())

        def read(found: dict[str, Any]) -> str:
            return ids[folded.index(str(found.get("theme")).casefold())]

        async def sorter(input: str) -> Output:
            schema = object_schema(what_went_wrong=TEXT, theme=TEXT | {"enum": names})
            request = _request("choose_theme", schema, reason=input, themes=listed)
            return Output(await ask_json(chat, request, read))

        cases = [
            Case(f"{case_id}#{number}", [{"role": "user", "content": one_line(text, 600)}])
            for number, (text, case_id) in enumerate(texts["case_id"].items())
        ]
        evaluation = Evaluation(NewRun(cases, sorter), self._options, purpose="failure themes")
        note_sources(evaluation.stored, [self._run.stored])
        placed = evaluation.run().outputs()
        return dict.fromkeys(texts.index) | {texts.index[n]: out.text for n, out in placed.items()}


def _or(values: pd.Series, otherwise: Any) -> pd.Series:
    return values.astype(object).where(values.notna(), otherwise)


def _distinct(notes: pd.DataFrame) -> pd.DataFrame:
    """One row a text, with its commonest `mode`. It is `sealed` if all its items are."""
    placed = notes.groupby(["note", "mode"]).size().sort_values(kind="stable")
    commonest = dict(placed.index.tolist())
    texts = notes.groupby("note", sort=False).agg(
        weight=("weight", "sum"),
        count=("weight", "size"),
        case_id=("case_id", "first"),
        sealed=("sealed", "all"),
    )
    return texts.assign(mode=pd.Series([*map(commonest.get, texts.index)], texts.index, object))


def _modes(
    notes: pd.DataFrame, texts: pd.DataFrame, vectors: Any, named: Mapping[str, Naming]
) -> tuple[dict[str, Mode], pd.Series]:
    """Each mode, and how near each note is to the centre of its mode's tuning notes."""
    at, typical = texts.index.get_indexer(notes["note"]), np.full(len(notes), -1.0)
    sealed, weight = notes["sealed"].to_numpy(bool), notes["weight"].to_numpy(float)
    is_human = notes["is_human"].to_numpy(bool)
    modes, taken = {}, {OTHER.casefold()}
    for id, own in notes.groupby("mode", sort=False).indices.items():
        seen = own[at[own] >= 0]
        if len(core := seen if sealed[seen].all() else seen[~sealed[seen]]):
            centre = vectors[at[core]].T @ weight[core] / weight[core].sum()
            typical[seen] = (vectors[at[seen]] @ centre).round(6)
        best = own[np.lexsort((-typical[own], ~is_human[own], sealed[own]))[0]]
        text, naming = notes["note"].iloc[best], named.get(id, Naming())
        name = first = OTHER if id == OTHER else naming.name or one_line(text, MAX_NAME_LENGTH)
        while id != OTHER and name.casefold() in taken:
            name = f"{first} ({len(taken)})" if name == first else f"{name}+"
        taken.add(name.casefold())
        modes[id] = Mode(name, naming.fault, "" if sealed[best] else text)
    return modes, pd.Series(typical, notes.index)


def _propose(texts: pd.DataFrame, most: int, chat: Backend) -> list[Naming]:
    def read(found: dict[str, Any]) -> list[Naming]:
        try:
            pairs = [(t["name"].strip(), t["fault"].strip()) for t in found["themes"][:most]]
        except (LookupError, TypeError, AttributeError):
            pairs = []
        named = {
            name.casefold(): Naming(one_line(name, MAX_NAME_LENGTH), fault)
            for name, fault in pairs
            if name and fault and name.title() != OTHER
        }
        if not named:
            raise ValueError("no theme with a name and a fault")
        return [*named.values()]

    theme = object_schema(name=TEXT, fault=TEXT)
    schema = object_schema(
        themes={"type": "array", "items": theme, "minItems": 1, "maxItems": most}
    )
    listed = "\n".join(f"- ({n}) {one_line(text, 300)}" for text, n in texts["count"].items())
    request = _request("propose_themes", schema, reasons=listed, most=str(most))
    return run_sync(ask_json(chat, request, read))


def _request(name: str, schema: dict[str, Any], **values: str) -> Request:
    text = (files(__package__) / "prompts" / f"{name}.txt").read_text(encoding="utf-8").strip()
    return Request([{"role": "user", "content": filled(text, **values)}], schema=schema)
