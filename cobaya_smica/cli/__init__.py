"""The command line."""

from . import commands, emulate_command, map_commands
from .commands import main

__all__ = ["commands", "emulate_command", "main", "map_commands"]
