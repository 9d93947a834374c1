"""Deep RL experiments from YAML. See docs/python.md for the public interface."""

import lazy_loader

# The names in __init__.pyi are imported on first use, so that `rlrun --help` does not wait for torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
