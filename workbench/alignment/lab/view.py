from workbench.alignment.lab_view import detail, listing, overview

__all__ = ["detail", "listing", "overview"]
