"""The command line."""

from . import commands, map_commands
from .commands import main

__all__ = ["commands", "main", "map_commands"]
