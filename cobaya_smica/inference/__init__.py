"""The cobaya classes."""
