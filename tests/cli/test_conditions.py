import pyarrow as pa
import pytest

from qtd_ray.cli.conditions import parse_conditions

SCHEMA = pa.schema(
    {"age": pa.int64(), "day": pa.date32(), "band": pa.string(), "a=b": pa.string(), "v": pa.list_(pa.float64(), 2)}
)
CATEGORIES = {"band": ["<=50K", "Paris, TX", "1..5", "null"]}


@pytest.mark.parametrize(
    ("text", "condition"),
    [
        ("age=50", {"age": "50"}),
        ("age = 50", {"age": "50"}),
        ("age=-5..-1", {"age": {"min": "-5", "max": "-1"}}),
        ("age=..60", {"age": {"max": "60"}}),
        ("day=2021-01-01..", {"day": {"min": "2021-01-01"}}),
        ("age=100,200,null", {"age": ["100", "200", None]}),
        ("age=null", {"age": None}),
        ("band=", {"band": None}),
        ("band=null", {"band": "null"}),
        ("band=<=50K", {"band": "<=50K"}),
        ("band=1..5", {"band": "1..5"}),
        ("band=Paris, TX", {"band": "Paris, TX"}),
        ('band="Paris, TX", <=50K', {"band": ["Paris, TX", "<=50K"]}),
        ("a=b=c=d", {"a=b": "c=d"}),
        ("v=[1, 2.5]", {"v": [1.0, 2.5]}),
    ],
)
def test_syntax(text, condition):
    assert parse_conditions([text], SCHEMA, CATEGORIES) == condition


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["age"], "write grade=A"),
        (["age>=50"], r"age=50\.\."),
        (["age=1", "age=2"], "twice"),
        (["age=1,000"], "1000"),
        (["age=$1,200"], "1000"),
    ],
)
def test_mistakes(texts, message):
    with pytest.raises(ValueError, match=message):
        parse_conditions(texts, SCHEMA, CATEGORIES)
