"""Orders such as ``start <= end``, between numbers or dates."""
