"""An agent that tries again with its evaluators' feedback."""

from workbench.combining.refine.agent import refine as refine
