"""Functions, chains, models and URLs as agents."""
