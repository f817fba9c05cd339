"""One score from several dimensions."""

from workbench.combining.rubric.scoring import Rubric as Rubric
