"""A model that runs in this process. torch and transformers load with the first request."""

from workbench.models.local.backend import DEFAULT_MODEL, LocalBackend

__all__ = ["DEFAULT_MODEL", "LocalBackend"]
