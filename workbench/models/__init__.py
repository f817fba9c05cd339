"""Calling a model: the back ends, and the pacing and retries above them."""
