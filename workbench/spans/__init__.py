"""What an agent did inside: recording it as a tree of spans, and reading such a tree."""
