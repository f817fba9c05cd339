"""One score from several dimensions."""
