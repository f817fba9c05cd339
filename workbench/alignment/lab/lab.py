from workbench.alignment.judge_lab import Lab

__all__ = ["Lab"]
