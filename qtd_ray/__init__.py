"""Learn a table's distribution and generate new rows, by Quantized Transition Diffusion."""

__version__ = "0.1.0"
