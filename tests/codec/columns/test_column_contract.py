"""What every kind of column promises. A new kind needs an entry in `EXAMPLES`."""

import pickle
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from roundtrips import fit, ignorant, stored, summary

from qtd_ray.codec.columns import kinds
from qtd_ray.codec.columns.base import row_counts
from qtd_ray.codec.columns.identifier import FreeText
from qtd_ray.codec.numbers.counts import Frequencies
from qtd_ray.codec.stats import TableStats
from qtd_ray.codec.table import TableCodec

N = 600
RNG = np.random.default_rng(0)


@dataclass(frozen=True)
class Addresses:
    rows: int

    def merge(self, other):
        return Addresses(self.rows + other.rows)

    def summary(self):
        return self


@dataclass(frozen=True, eq=False)
class Email(FreeText):
    """A kind that the package does not know, with a statistic of its own."""

    kind = "email"

    domain: str = "example.org"

    @classmethod
    def accepts(cls, dtype):
        return dtype == pa.string()

    @classmethod
    def measure(cls, name, column, plain, tally):
        return Addresses(pc.sum(pc.match_substring(plain, "@"), min_count=0).as_py())

    @classmethod
    def recognises(cls, summary, settings):
        return summary.part(Addresses).rows == summary.present

    def decode(self, cells, rng, first_row=0):
        return pc.binary_join_element_wise(super().decode(cells, rng, first_row), self.domain, "@")

    def to_record(self):
        return super().to_record() | {"domain": self.domain}

    @classmethod
    def from_record(cls, name, dtype, record):
        return cls(name, dtype, *row_counts(record), record["start"], domain=record["domain"])


EXAMPLES = {
    "number": RNG.lognormal(3, 1, N).round(2),
    "category": RNG.zipf(2, N).astype(str),
    "timestamp": RNG.integers(15 * 10**8, 16 * 10**8, N).astype("M8[s]"),
    "key": RNG.permutation(N),
    "text": [f"note {i // 2}" for i in range(N)],
    "vector": RNG.normal(size=(N, 2)).tolist(),
    "email": [f"secret{i % 20}@real.com" for i in range(N)],
}
KINDS = (Email, *kinds.KINDS)


@pytest.fixture(params=KINDS, ids=lambda kind: kind.kind)
def kind(request, monkeypatch):
    monkeypatch.setattr(kinds, "KINDS", KINDS)
    return request.param


@pytest.fixture
def table(kind):
    return pa.table({"x": pa.array(EXAMPLES[kind.kind], mask=np.arange(N) % 10 == 9)})


@pytest.fixture
def codec(table):
    return fit(table)


def test_it_is_recognised_and_can_be_declared(kind, table, codec):
    assert type(codec.columns[0]) is kind and summary(codec).kind == kind.kind
    assert kind.accepts(table["x"].type) and kind.scale in ("nominal", "quantitative", "vector", "identifier")
    assert stored(fit(table, columns={"x": kind.kind})) == stored(codec)


def test_its_statistics_merge_whatever_the_split(table, codec):
    first, none, last = (pickle.loads(pickle.dumps(TableStats.of(part))) for part in (table[:7], table[:0], table[7:]))
    assert stored(TableCodec.from_summary(last.merge(none.merge(first)).summary())) == stored(codec)


def test_its_record_gives_the_same_rows_and_scores(table, codec):
    fresh = TableCodec.fit(table.schema, [table])
    assert ignorant(codec).equals(ignorant(fresh)) and codec.describe() == fresh.describe()
    assert np.array_equal(codec.locate(table)[1], fresh.locate(table)[1])


def test_any_cells_decode_and_training_rows_keep_their_cells(table, codec):
    ignorant(codec).validate(full=True)
    cells, nats = codec.locate(table)
    drawn = codec.decode(cells, np.random.default_rng(0))
    assert drawn.schema == table.schema and drawn["x"].is_null().equals(table["x"].is_null())
    assert np.isfinite(nats).all() and (codec.encode(drawn) == cells).all(axis=1).mean() > 0.9


def test_known_values_come_back_and_gaps_are_filled(table, codec):
    drawn = ignorant(codec, N, codec.gaps(table))["x"]
    assert drawn.null_count == 0 and drawn.filter(table["x"].is_valid()).equals(table["x"].drop_null())
    assert ignorant(codec, 5, codec.condition({"x": None}, 5))["x"].null_count == 5


def test_its_best_guess_is_what_most_draws_agree_on(table, codec):
    usual, odd = table.drop_null()[:50], table.drop_null()[50:100]
    assert codec.best_guess([odd, usual, usual], ["x"]).equals(usual)


def test_it_tells_of_what_it_withholds(codec):
    assert summary(codec).withheld and any(": x" in notice for notice in codec.notices)


def test_a_codec_is_fitted_from_a_summary_alone():
    """As a private summary would be: made up from the schema, with no rows behind it."""
    empty = TableStats.of(pa.table({"x": pa.array([], pa.string())})).summary()
    frequencies = Frequencies(pa.array(["a", "b"], pa.large_string()), np.array([30, 70]), 100)
    column = replace(empty.columns["x"], rows=100, frequencies=frequencies)
    codec = TableCodec.from_summary(replace(empty, rows=100, columns={"x": column}))
    assert summary(codec).categories == ("b", "a") and codec.layout.fields[0].prior.tolist() == [0.7, 0.3]
