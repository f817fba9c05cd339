"""The notebook panels, which users reach as `wb.widgets`. `__init__.pyi` lists them.

A panel's module ends in `_panel`, since importing a module called `results` would replace the
function `results` in this package.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
