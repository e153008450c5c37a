"""mixlab: did the model listen?

``__init__.pyi`` lists the public names. They load on first use, so importing the package is instant.
"""

import lazy_loader

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "__version__"]
