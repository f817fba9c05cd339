"""What a run shows: summaries, corrected rates, agreement, comparisons and gates."""
