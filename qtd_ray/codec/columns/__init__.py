"""The kinds of column. `base` has their contract, and `kinds` lists them."""
