"""Lookups such as ``state = lookup(city)``."""
