"""Other tools' files, as our cases, agents and evaluators."""
