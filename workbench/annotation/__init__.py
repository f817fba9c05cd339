"""People at work: queues, sessions and tasks, by panel, link or packet."""
