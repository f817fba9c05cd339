"""Several models that reach one verdict, by a vote or by refuting findings."""
