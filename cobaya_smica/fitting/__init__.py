"""The spectral fit: components, criteria, the solver and its errors."""
