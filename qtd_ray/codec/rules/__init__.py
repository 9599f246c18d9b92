"""Rules: exact relations between columns, which cells alone cannot express.

`base` has their contract, and `kinds` lists them. A kind is one file, or a folder with a `rule` and a `search`.
"""
