from workbench.annotation.label_export import save_labels

__all__ = ["save_labels"]
