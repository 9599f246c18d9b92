"""What is particular to dates: the grids that they keep to, and the formats in which digits hold them."""
