"""Help Griffe, which reads the source without running it, to see what `help()` does."""

import griffe


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj, **_):
        """An example is shown as code only under the heading "Examples"."""
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")

    def on_module_members(self, *, mod, **_):
        """An `__all__` that is computed holds what the module imports from its own package."""
        if "__all__" in mod.members and not mod.exports:
            mod.exports = [name for name, path in mod.imports.items() if path.startswith(mod.path)]
