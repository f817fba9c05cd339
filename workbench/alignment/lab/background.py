from workbench.alignment.judge_runs import Background

__all__ = ["Background"]
