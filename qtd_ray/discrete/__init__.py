"""Quantized Transition Diffusion on the hypercube of bit codes.

Tensors here have their rows last: y is (D, B) with bits as ±1, cells are (F, B), and u is (B,).
"""
