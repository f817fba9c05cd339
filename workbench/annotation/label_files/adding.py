from workbench.annotation.label_import import add_labels

__all__ = ["add_labels"]
