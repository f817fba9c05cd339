"""Iterating on an agent: loading it again, grids of prompts by models, and the agent lab."""
