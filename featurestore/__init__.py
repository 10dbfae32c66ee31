"""Extract image features once, share them, and get cross-validated scores that survive review.

The public names are listed in `__init__.pyi`. Each loads at its first use, so that evaluating never loads torch.
"""

from pathlib import Path

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# A wheel has cli/ and pipelines/ inside this package. In a clone they lie beside it.
if not Path(__file__).with_name("cli").is_dir():
    __path__.append(str(Path(__file__).parents[1]))
