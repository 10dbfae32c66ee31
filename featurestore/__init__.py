"""Extract image features once, share them, and get cross-validated scores that survive review.

The public names are listed in `__init__.pyi`. Each loads at its first use, so that evaluating never loads torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
