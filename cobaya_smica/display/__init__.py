"""Results in an interactive session: as figures, and as tables in a notebook."""
