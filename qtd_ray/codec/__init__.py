"""Tables become cells, and cells become tables."""
