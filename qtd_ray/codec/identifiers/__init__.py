"""Columns that say who a row is about: how they are recognised, and the stand-ins that are drawn in their place."""
