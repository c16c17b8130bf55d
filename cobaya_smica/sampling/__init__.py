"""Adaptive importance sampling of any cobaya model."""
