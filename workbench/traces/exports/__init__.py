"""Other tools' exports as traces: a thin reader for each, and one way from spans to traces."""
