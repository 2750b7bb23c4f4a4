"""Estimate a mean proportion from fine strata, many of them empty.

The public names are listed in ``__init__.pyi``. They load on first use, so that importing the
package, or asking the command for help, is quick.
"""

import lazy_loader

from gmle_ppl._version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
