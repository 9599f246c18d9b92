"""Cells, their codes, and evidence about them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qtd_ray.bits import FREE, BitLayout, Evidence, Field


def field(size, gray=True):
    return Field(np.full(size, 1 / size), size, gray)


layouts = st.lists(st.builds(field, st.integers(1, 300), st.booleans()), min_size=1, max_size=6).map(
    lambda fields: BitLayout(tuple(fields))
)


@given(layouts, st.integers(0, 50))
def test_cells_come_back_from_their_packed_codes(layout, rows):
    cells = np.random.default_rng(0).integers([each.size for each in layout.fields], size=(rows, len(layout.fields)))
    packed = layout.pack(cells)
    assert packed.shape == (rows, layout.bytes) and np.array_equal(layout.unpack(packed), cells)


@given(layouts)
def test_any_bits_give_legal_cells_at_most_a_bit_away_in_each_field(layout):
    bits = np.random.default_rng(0).random((500, layout.bits)) < 0.5
    cells = layout.to_cells(bits)
    assert ((cells >= 0) & (cells < [each.size for each in layout.fields])).all()
    changed = layout.to_bits(cells) != bits
    assert all(changed[:, span].sum(1).max() <= 1 for span in layout.spans)


@pytest.mark.parametrize(("size", "width"), [(1, 1), (2, 1), (3, 2), (64, 6), (65, 7)])
def test_a_field_takes_the_fewest_bits_and_neighbours_differ_in_one(size, width):
    codes = field(size).codes
    assert codes.shape == (size, width) and ((codes[1:] != codes[:-1]).sum(1) == 1).all()


def test_plain_codes_are_the_binary_digits_and_pack_from_the_lowest_bit():
    layout = BitLayout((field(8, gray=False), field(64, gray=False)))
    assert layout.pack(np.array([[6, 33]])).tolist() == [[6 + (1 << 3), 1]]


def test_joined_evidence_says_nothing_where_a_part_said_nothing():
    layout = BitLayout((field(2), field(3)))
    some = Evidence(np.array([[1, FREE]]), {1: np.array([[0, 1, 0.5]], np.float32)})
    joined = Evidence.concatenate([Evidence.none(layout, 1), some])
    assert joined.cells.tolist() == [[FREE, FREE], [1, FREE]]
    assert {j: each.tolist() for j, each in joined.weights.items()} == {1: [[1, 1, 1], [0, 1, 0.5]]}
