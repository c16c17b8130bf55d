"""CAMB, its emulator, and reference parameters."""
