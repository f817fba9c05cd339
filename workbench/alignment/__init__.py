"""Bringing a judge into line with people: the lab, aligning and auditing."""
