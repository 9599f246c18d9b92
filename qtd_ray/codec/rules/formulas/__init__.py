"""Formulas such as ``total = price * quantity``, which derive one column from others."""
