"""The writers' and verifiers' prompts, as text files that can be read and copied."""

from functools import cache
from importlib.resources import files

from workbench.evaluators.prompts import filled


@cache
def _text(name: str) -> str:
    return (files(__package__) / f"{name}.txt").read_text(encoding="utf-8").strip()


def prompt(name: str, /, **values: str) -> str:
    return filled(_text(name), **values)
