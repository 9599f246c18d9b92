"""Generative models of rows of cells. They know nothing of tables.

`base` has the contract, and `config` builds one by name. Each folder holds one family: `autoregressive`; `qtd`, the
product's model, whose closing step is the autoregressive one; `paper`, QTD's samplers as published; and `gaussian`, the
continuous baseline. The other modules are what they share.

Inside a model, tensors have their rows last: cells are (F, B), bits are (D, B) signs of ±1, and what is known of each
cell is (N, B). Every reduction then runs along contiguous rows, which suits vector units and GPU warps. Only a
backbone's activations are (B, width), so that a cell's embedding is added by copying one line of a table.
"""
