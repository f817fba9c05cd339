from workbench.alignment.drafts import without_quotes

__all__ = ["without_quotes"]
