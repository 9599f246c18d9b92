"""The distribution of one column of numbers: how it is measured, cut into cells, and drawn from."""
