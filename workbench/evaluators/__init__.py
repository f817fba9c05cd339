"""Checks, tool-call matching and judges."""
