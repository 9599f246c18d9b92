import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from faker import Faker
from people import IDENTIFIERS, people
from roundtrips import fit, stored, summary

RNG, GROUPS = np.random.default_rng(0), 60
PEOPLE = people(GROUPS)
SEX = RNG.choice(["F", "M"], GROUPS)


def fake(what, locale="en_US"):
    (maker := Faker(locale)).seed_instance(0)
    return list(dict.fromkeys(getattr(maker, what)() for _ in range(4 * GROUPS)))[:GROUPS]


def grouped(**columns):
    """Each value in eight rows, beside a column that varies."""
    table = pd.DataFrame(columns).loc[lambda rows: rows.index.repeat(8)].reset_index(drop=True)
    return fit(table.assign(level=np.arange(len(table)) % 7), discover=False)


PROTECTED = {name: ("x", PEOPLE[name]) for name in IDENTIFIERS} | {
    "German names": ("x", fake("name", "de_DE")),
    "Spanish names": ("x", fake("name", "es_ES")),
    "Japanese names": ("name", fake("name", "ja_JP")),
    "names in capitals, last first": ("x", [", ".join(each.upper().split()[1::-1]) for each in fake("name")]),
    "surnames": ("Surname", fake("last_name", "fi_FI")),
    "German streets": ("x", fake("street_address", "de_DE")),
    "French phones": ("x", fake("phone_number", "fr_FR")),
    "social security numbers": ("x", fake("ssn")),
    "IPv6": ("x", fake("ipv6")),
    "digests": ("x", fake("sha1")),
    "user names": ("login", fake("user_name")),
    "e-mails in a longer text": ("x", [f"Sent by <{each}>" for each in PEOPLE.email]),
    "three e-mails": ("x", PEOPLE.email[:3]),
    "cards as integers": ("x", PEOPLE.pays.astype(int)),
    "phones as integers": ("mobile", RNG.integers(2 * 10**9, 21 * 10**8, GROUPS)),
    "serial numbers": ("PatientID", np.arange(GROUPS)),
    "serial numbers with gaps, as pandas has them": ("cust_no", np.r_[np.nan, 1:GROUPS]),
    "a pandas category": ("subject", pd.Categorical(np.arange(GROUPS))),
    "64-bit hashes": ("x", RNG.integers(-(2**63), 2**63, GROUPS)),
    "five accounts": ("account", RNG.integers(10**6, 10**7, 5)),
}
KEPT = {
    "cities": ("city", fake("city")),
    "cities under another name": ("x", fake("city")),
    "a customer's city": ("customer_city", fake("city")),
    "countries": ("x", fake("country")),
    "product titles": ("name", [f"{each} kettle" for each in fake("color_name")]),
    "teams": ("name", [f"{each} {('Giants', 'Astros')[i % 2]}" for i, each in enumerate(fake("first_name"))]),
    "abbreviations": ("franchID", fake("currency_code")),
    "product numbers": ("product_id", 1000 + np.arange(GROUPS)),
    "product codes": ("sku", PEOPLE.file),
    "diagnosis codes": ("x", [f"{'EFIJK'[i % 5]}{10 + i}{i % 10}" for i in range(GROUPS)]),
    "postcodes": ("zip", fake("zipcode")),
    "dates as text": ("x", fake("date")),
    "dates as digits": ("x", [int(each.replace("-", "")) for each in fake("date")]),
    "epoch seconds": ("x", 16 * 10**8 + RNG.integers(0, 10**8, GROUPS)),
    "ranges": ("x", [f"{10_000 * i}-{10_000 * i + 9999}" for i in range(1, GROUPS)]),
    "versions": ("version", [f"1.2.{i}.0" for i in range(GROUPS)]),
    "years": ("x", 1950 + np.arange(GROUPS)),
    "salaries": ("x", 1000 * RNG.integers(20, 900, GROUPS)),
    "large amounts": ("account_balance", RNG.integers(10**8, 10**9, GROUPS)),
    "a count of accounts": ("number_of_accounts", np.arange(GROUPS)),
    "a few statuses": ("outcome_id", np.arange(4)),
}


@pytest.mark.parametrize(("name", "values"), PROTECTED.values(), ids=PROTECTED)
def test_an_identifier_that_repeats_is_recognised(name, values):
    codec = grouped(**{name: values})
    assert summary(codec, name).kind == "key"
    assert not any(str(each) in stored(codec) for each in values if len(str(each)) > 6)


@pytest.mark.parametrize(("name", "values"), KEPT.values(), ids=KEPT)
def test_an_ordinary_column_stays_though_another_follows_from_it(name, values):
    codec = grouped(**{name: values}, size=np.argsort(np.argsort(values)) // 10)
    assert summary(codec, name).kind in ("category", "number", "YYYYMMDD") and codec.subject is None
    assert not summary(codec, name).withheld


@pytest.mark.parametrize(
    "values", [np.arange(GROUPS), np.arange(GROUPS) ** 2, [f"{a}{b}nny" for a in "qwxzvk" for b in "aeiouybcdf"]]
)
def test_groups_in_which_a_persons_attributes_never_change_are_people(values):
    assert grouped(x=values, sex=SEX).subject == "x"
    assert grouped(x=values).subject is None


@pytest.mark.parametrize(("groups", "subject"), [(50, None), (150, "x")])
def test_numbered_groups_with_no_other_sign_are_people_only_if_they_are_very_many(groups, subject):
    assert grouped(tax=RNG.random(groups), x=np.arange(groups)).subject == subject


def test_a_persons_salary_stays_a_number_though_it_groups_their_rows():
    codec = grouped(sex=SEX, nr=np.arange(GROUPS) ** 2, x=PEOPLE.salary)
    assert (codec.subject, summary(codec).kind) == ("nr", "number")


def test_a_number_is_no_identifier_for_having_a_function_beside_it():
    assert grouped(x=np.arange(GROUPS), square=(np.arange(GROUPS) - 20) ** 2).subject is None


def test_the_subject_is_the_person_before_their_order_or_their_doctor():
    rows = np.arange(1200)
    table = {
        "order_id": rows // 2,
        "doctor": np.array(PEOPLE.who)[rows // 20 % 30],
        "buyer": np.array(PEOPLE.email)[rows // 20],
        "ordered": RNG.integers(0, 99, 600)[rows // 2],
    }
    assert fit(table).subject == "buyer"
    assert fit({name: table[name] for name in ("order_id", "ordered")}).subject == "order_id"


def test_a_table_of_one_row_for_each_person_has_no_subject():
    assert fit(PEOPLE.assign(doctor=np.resize(fake("name"), 20).repeat(3))).subject is None


def test_a_declared_kind_keeps_a_column_and_the_subject_can_be_named_or_denied():
    table = {"file": PEOPLE.file.repeat(8), "ward": np.arange(8 * GROUPS) // 40}
    kept = fit(table, columns={"file": "category"})
    assert (set(summary(kept, "file").categories), kept.subject) == (set(PEOPLE.file), None)
    named, denied = fit(table, subject="ward"), fit(table, subject=False)
    assert (named.subject, summary(named, "ward").kind) == ("ward", "key")
    assert (denied.subject, summary(denied, "file").kind) == (None, "key")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"subject": "wart"}, "no column 'wart'; did you mean 'ward'"),
        ({"subject": "ward"}, "'ward' has only 4 values, and it takes at least 10"),
        ({"subject": "ward", "columns": {"ward": "category"}}, "'ward' is the subject, so its kind must be key"),
        ({"subject": "day"}, "'day' holds date32.*cannot be key"),
        ({"subject": 3}, "subject must be a column's name"),
    ],
)
def test_a_subject_that_cannot_be_one_is_refused(config, message):
    with pytest.raises(ValueError, match=message):
        fit({"ward": np.arange(100) % 4, "day": pa.array(range(100), pa.date32())}, **config)


def test_an_e_mail_among_ordinary_values_is_withheld():
    codec = grouped(x=["sales", "support", "billing", "ann@firm.org"])
    assert set(summary(codec).categories) == {"sales", "support", "billing", "<rare>"}


@pytest.mark.parametrize(("rule", "kind"), [("seen(user_id, plan)", "category"), ("user_id <= x", "number")])
def test_a_declared_rule_that_needs_a_columns_values_keeps_them(rule, kind):
    who = np.arange(600) // 10
    codec = fit({"user_id": who, "plan": who % 2, "x": who + np.arange(600) % 7}, rules=[rule])
    assert (codec.subject, summary(codec, "user_id").kind) == (None, kind)
