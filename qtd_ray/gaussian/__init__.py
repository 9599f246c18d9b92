"""The continuous baseline: a Gaussian diffusion on the same cells, backbone and training loop as QTD.

Tensors here have their rows last: a point x is (C, B), with C coordinates, and cells are (F, B).
"""
