"""One-hot groups such as ``one of (red, green, blue)``."""
