"""Several models that reach one verdict, by a vote or by refuting findings."""

from workbench.combining.jury.voting import Jury as Jury
