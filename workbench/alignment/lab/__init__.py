"""A judge's versions against people's labels, and the runs that aligning and auditing make."""
