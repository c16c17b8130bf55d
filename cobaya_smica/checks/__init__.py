"""Consistency tests of an analysis: the `check` command."""
