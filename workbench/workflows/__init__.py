"""Features that are built on runs."""
