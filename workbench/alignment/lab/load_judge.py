from workbench.alignment.load_judge import load_judge

__all__ = ["load_judge"]
