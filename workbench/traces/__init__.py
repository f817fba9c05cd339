"""Recording an application's calls, and reading its logs."""
