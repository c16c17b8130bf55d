"""Models as YAML blocks, and fits as files."""

from .block import model_block, read_model
from .saved import load_fit, save_fit

__all__ = ["load_fit", "model_block", "read_model", "save_fit"]
