"""An agent that tries again with its evaluators' feedback."""
