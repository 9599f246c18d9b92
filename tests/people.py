"""A made-up register of visits, in which each person has several rows and many identifiers."""

import uuid

import numpy as np
import pandas as pd
from faker import Faker

IDENTIFIERS = ["email", "who", "reach", "nine", "file", "where", "token", "bank", "pays", "host"]
"""But for the first, no name gives a hint."""
RICH, ODD_TRADE = 9_876_543, "lion tamer"


def people(count, seed=0):
    """One row each. The first is very rich, and has a trade of their own."""
    rng, fake = np.random.default_rng(seed), Faker("en_US")
    fake.seed_instance(seed)
    makers = {
        "email": lambda: fake.unique.email(safe=False),
        "who": fake.unique.name,
        "reach": lambda: fake.numerify("+1 (2%#) 3##-####"),
        "nine": lambda: rng.integers(10**8, 10**9),
        "where": fake.street_address,
        "token": lambda: str(uuid.UUID(bytes=rng.bytes(16), version=4)),
        "bank": fake.iban,
        "pays": lambda: fake.credit_card_number("visa16"),
        "host": fake.ipv4_public,
    }
    table = pd.DataFrame({name: [make() for _ in range(count)] for name, make in makers.items()})
    return table.assign(
        file=[f"C{i:05}" for i in range(count)],
        born=pd.Timestamp("1940-01-01") + pd.to_timedelta(rng.integers(0, 22_000, count), "D"),
        postcode=rng.choice([f"N{i} 1AA" for i in range(15)], count),
        diagnosis=rng.choice(["E11.9", "I10", "J45.909", "F32.1"], count),
        trade=[ODD_TRADE, *rng.choice(["baker", "clerk", "joiner"], count - 1)],
        salary=[RICH, *rng.integers(20_000, 90_000, count - 1)],
    )


def visits(count=200, seed=0):
    """1 to 50 rows each, shuffled. The first person has 50, and in each the greatest bill by far."""
    rng = np.random.default_rng(seed)
    rows = np.r_[50, rng.integers(1, 51, count // 4), rng.integers(1, 6, count - 1 - count // 4)]
    table = people(count, seed).loc[np.repeat(np.arange(count), rows)]
    table["pressure"] = (120 + 20 * (table.diagnosis == "I10") + rng.normal(0, 8, len(table))).round()
    table["bill"] = (rng.uniform(10, 100, len(table)) + 50_000 * (table.index == 0)).round(2)
    return table.sample(frac=1, random_state=seed).reset_index(drop=True)


def leaks(table, content):
    """The identifiers and the extremes of ``table`` that are in some text or bytes."""
    text = content.decode(errors="ignore") if isinstance(content, bytes) else content
    secrets = {str(each) for name in IDENTIFIERS for each in table[name]} | {str(RICH), ODD_TRADE}
    secrets |= {f"{each:.2f}" for each in table.bill if each > 1000}
    return {each for each in secrets if each in text}
