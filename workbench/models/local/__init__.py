"""A model that runs in this process. torch and transformers load with the first request."""

from workbench.models.local.backend import (
    DEFAULT_JUDGE,
    DEFAULT_MODEL,
    EntailmentBackend,
    LocalBackend,
)

__all__ = ["DEFAULT_JUDGE", "DEFAULT_MODEL", "EntailmentBackend", "LocalBackend"]
