"""The objects that pass between stages, and their files."""
