"""Evaluators and agents that are made of others: juries, rubrics, pairs and refinement."""
