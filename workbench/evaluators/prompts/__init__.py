"""The judges' prompts, as text files to read and copy, and how a prompt is filled in."""

from functools import cache
from importlib.resources import files

from workbench.evaluators.question import VARIABLE


@cache
def prompt(name: str) -> str:
    return (files(__package__) / f"{name}.txt").read_text(encoding="utf-8").strip()


def filled(text: str, /, **values: str) -> str:
    """A prompt with these `{{variables}}` filled in. A paragraph with an empty one is left out."""
    paragraphs = [
        VARIABLE.sub(lambda found: values.get(found[1], found[0]), paragraph)
        for paragraph in text.split("\n\n")
        if all(values.get(variable, True) for variable in VARIABLE.findall(paragraph))
    ]
    return "\n\n".join(paragraphs)
