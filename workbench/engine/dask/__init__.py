"""A run's heavy calls on a Dask cluster. Only `executor=` imports this."""
