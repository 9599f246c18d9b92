"""Quantized Transition Diffusion: a diffusion on the hypercube of bit codes, and a closing step from bits to cells."""
