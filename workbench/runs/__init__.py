"""The engine, and the runs that it makes."""
