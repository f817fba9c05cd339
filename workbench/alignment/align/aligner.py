from workbench.alignment.aligning import Aligning, align

__all__ = ["Aligning", "align"]
