"""The one engine: planning, jobs, budgets, progress and Dask."""
