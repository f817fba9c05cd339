from workbench.alignment.aligning import Alignment

__all__ = ["Alignment"]
