"""The distribution of one column of numbers: measured, cut into cells, and drawn from."""
