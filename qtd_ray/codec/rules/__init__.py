"""Rules: exact relations between columns, which cells alone cannot express.

`base` has their contract, and `kinds` lists them.
"""
