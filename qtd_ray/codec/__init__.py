"""The codec: a table's values become cells, and cells become values.

Fitting has three steps. `stats` gathers mergeable statistics from each piece of a table. Their `summary` is all that
the later steps may read. `fitting` turns the summary into columns and rules, which make up a `table.TableCodec`.

Each kind of column is a file in `columns`, and each kind of rule a file in `rules`. The rest of the package uses them
only through `columns.base.Column` and `rules.base.Rule`.
"""
