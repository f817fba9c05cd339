from workbench.alignment.auditing import audit

__all__ = ["audit"]
