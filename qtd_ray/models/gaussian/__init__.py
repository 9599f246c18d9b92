"""The continuous baseline: a Gaussian diffusion on the same cells, backbone and training loop as QTD.

A point x is (C, B), with C coordinates.
"""
