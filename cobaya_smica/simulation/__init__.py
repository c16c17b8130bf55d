"""Simulated instruments and skies."""
