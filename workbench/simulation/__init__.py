"""Conversations between an agent and simulated users, in text or through speech."""
