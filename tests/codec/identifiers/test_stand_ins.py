import ipaddress
import re
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from people import people
from roundtrips import fit, ignorant

from qtd_ray.codec.identifiers.numbering import Numbering
from qtd_ray.codec.identifiers.patterns import DIGITS, Pattern

PEOPLE = people(300)


def luhn(card):
    digits = [int(each) for each in re.findall(r"\d", str(card))][::-1]
    return (sum(digits[::2]) + sum([0, 2, 4, 6, 8, 1, 3, 5, 7, 9][each] for each in digits[1::2])) % 10 == 0


def iban(text):
    moved = text.replace(" ", "")[4:] + text[:4]
    return int(re.sub("[A-Z]", lambda letter: str(ord(letter[0]) - 55), moved)) % 97 == 1


def spelt(pattern, check=bool):
    return lambda value: re.fullmatch(pattern, str(value)) and check(value)


def in_fours(values):
    return [" ".join(re.findall(".{1,4}", each)) for each in values]


FORMS = {
    "e-mail": (PEOPLE.email, spelt(r"[a-z]+\.[a-z]+@example\.com")),
    "name": (PEOPLE.who, spelt("[A-Z][a-z]+ [A-Z][a-z]+")),
    "name in capitals": (PEOPLE.who.str.upper(), spelt("[A-Z]+ [A-Z]+")),
    "address": (PEOPLE["where"], spelt(r"\d+ [A-Z][a-z]+ [A-Z][a-z]+")),
    "phone": (PEOPLE.reach, spelt(r"\+1 \(2[1-9]\d\) 3\d\d-\d{4}")),
    "UUID": (PEOPLE.token, lambda value: str(uuid.UUID(value, version=4)) == value),
    "IBAN": (PEOPLE.bank, spelt(r"GB\d\d[A-Z]{4}\d{14}", iban)),
    "IBAN in fours": (in_fours(PEOPLE.bank), spelt(r"GB\d\d [A-Z]{4}( \d{4}){3} \d\d", iban)),
    "card": (in_fours(PEOPLE.pays), spelt(r"4\d{3}( \d{4}){3}", luhn)),
    "card as an integer": (PEOPLE.pays.astype(int), spelt(r"4\d{15}", luhn)),
    "IPv4": (PEOPLE.host, lambda value: ipaddress.IPv4Address(value).is_reserved),
    "code": ([f"AB-{i:06}" for i in range(300)], spelt(r"AB-\d{6}")),
    "code with a year": ([f"INV/{2020 + i % 3}/{7919 * i:07}" for i in range(300)], spelt(r"INV/202[012]/\d{7}")),
    "nine digits": (PEOPLE.nine, spelt(r"[1-9]\d{8}")),
    "nine digits as text": (PEOPLE.nine.map("0{}".format), spelt(r"\d{10}")),
    "serial, near the end of its form": (900_000 + np.arange(300), spelt(r"\d{6}")),
}


@pytest.mark.parametrize(("values", "passes"), FORMS.values(), ids=FORMS)
def test_stand_ins_pass_the_same_checks_and_are_unique_across_workers(values, passes):
    codec = fit({"x": values})
    drawn = pa.concat_tables(ignorant(codec, 400, first_row=start) for start in (0, 400, 100_000))["x"]
    assert drawn.type == pa.table({"x": values})["x"].type
    assert all(map(passes, drawn.to_pylist())) and len(set(drawn.to_pylist())) == 1200
    assert len(set(drawn.to_pylist()) & set(values)) <= 1


def test_stand_ins_do_not_depend_on_the_real_values():
    ours, theirs = (ignorant(fit(each[["email", "who", "where", "token", "host"]])) for each in (PEOPLE, people(50, 1)))
    assert ours.equals(theirs)


def test_a_code_grows_only_when_its_form_runs_out():
    drawn = ignorant(fit({"x": [f"AB-{i:03}" for i in range(300)]}), 2000)["x"].to_pylist()
    assert drawn == [f"AB-{i}" for i in range(300, 2300)]


def test_a_card_that_has_grown_still_passes():
    cards = Pattern(("4", DIGITS, "0"), Numbering(((0, 10),), 10, 7), "card")(np.arange(500)).to_pylist()
    assert len(set(cards)) == 500 and all(map(luhn, cards)) and [len(each) for each in cards[9:11]] == [3, 4]


@given(st.integers(0, 300), st.integers(1, 300), st.integers(0, 2**32 - 1))
def test_a_numbering_gives_each_number_once(first, size, salt):
    numbers = Numbering(((first, first + size), (0, first)), first + size, salt)(np.arange(first + size + 5))
    assert sorted(numbers[:size]) == list(range(first, first + size))
    assert sorted(numbers) == list(range(first + size + 5))


def test_one_persons_names_and_e_mail_agree_and_another_persons_differ():
    first, last = PEOPLE.who.str.split().str[0], PEOPLE.who.str.split().str[1]
    table = {"first_name": first, "LastName": last, "email": PEOPLE.email, "sender_email": "a" + PEOPLE.email}
    drawn = ignorant(fit(table), 100).to_pandas()
    assert (drawn.email == (drawn.first_name + "." + drawn.LastName).str.lower() + "@example.com").all()
    assert (drawn.email != drawn.sender_email).all()


def test_a_narrow_dictionary_of_identifiers_gets_room_for_its_stand_ins():
    drawn = ignorant(fit(pd.DataFrame({"x": pd.Categorical(PEOPLE.email[:100].repeat(3))})), 3000)["x"]
    assert pa.types.is_dictionary(drawn.type) and len(set(drawn.to_pylist())) == 1000


def test_a_narrow_integer_that_repeats_avoids_the_real_ones_and_never_runs_out():
    drawn = ignorant(fit({"patient": pa.array(np.arange(400) // 8, pa.int8())}), 5000)["patient"].to_numpy()
    assert drawn[:400].tolist() == (50 + np.arange(400) // 8).tolist() and len(set(drawn)) == 128
