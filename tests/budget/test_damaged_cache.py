import shutil
import sqlite3
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import gramsmith as gs
from gramsmith._budget.evaluate.cache import PairCache
from tests.budget.kernels import Table, cauchy, laplacian, points, whole

FIXTURES = Path(__file__).parents[1] / "fixtures"
N = 40
K = whole(laplacian, points(N))


def run(cache, matrix=K, **keywords):
    """The result, how many pairs were paid for, and the warnings."""
    table, keywords = Table(matrix), {"budget": 0.6, "scale": "linear", "kernel_id": "table"} | keywords
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = gs.approximate_kernel(np.arange(N), table, batch=True, cache=cache, **keywords)
    return result.matrix, len(table.calls), [str(warning.message) for warning in caught]


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "pairs.sqlite"


def execute(cache, statement):
    with closing(sqlite3.connect(cache)) as database, database:
        return database.execute(statement).fetchall()


def test_a_flipped_byte_costs_a_pair_at_most(cache):
    expected, content, rng = run(cache)[0], np.fromfile(cache, np.uint8), np.random.default_rng(0)
    for place in [0, 16, 18, 28, 68, 100, *rng.choice(np.flatnonzero(content[100:]) + 100, 14)]:
        flipped = content.copy()
        flipped[place] ^= rng.integers(1, 256, dtype=np.uint8)
        flipped.tofile(cache)
        matrix, paid, said = run(cache)
        assert np.array_equal(matrix, expected) and paid <= len(said) <= 1, place


@pytest.mark.parametrize(
    ("change", "lost"),
    [
        ("UPDATE pairs SET value = value + 1e-15 WHERE high = 7 AND low = 7", 1),
        ("UPDATE pairs SET value = 'text' WHERE high = 7 AND low = 7", 1),
        ("UPDATE pairs SET high = 99 WHERE high = 7 AND low = 7", 1),
        ("UPDATE items SET checksum = 0 WHERE id = 3", 0),
        ("UPDATE kernel SET id = 'tablf'", 0),
        ("UPDATE choices SET plan = 'landmarks 1' WHERE step = 1", 0),
        ("DELETE FROM choices WHERE step = 1", 0),
        ("DROP TABLE choices", 0),
        ("PRAGMA user_version = 1", 0),
    ],
)
def test_each_table_is_checked_and_mended_once(cache, change, lost):
    expected, paid, _ = run(cache)
    execute(cache, change)
    matrix, again, (warning,) = run(cache)
    assert np.array_equal(matrix, expected) and again == lost and f"its {paid - lost} sound values" in warning
    assert cache.with_name("pairs.sqlite.damaged").exists() and run(cache)[1:] == (0, [])


@pytest.mark.parametrize("harm", [lambda b: b[:-4096], lambda b: b[:-1000], lambda b: bytes(4096) + b[4096:]])
def test_a_file_that_sqlite_cannot_open_keeps_its_other_pages(cache, harm):
    expected, paid, _ = run(cache)
    cache.write_bytes(harm(cache.read_bytes()))
    matrix, again, said = run(cache)
    assert np.array_equal(matrix, expected) and again < paid / 2 and len(said) == 1


def test_damage_does_not_hand_the_values_to_another_kernel(cache):
    run(cache)
    execute(cache, "UPDATE kernel SET id = 'other'")
    before = cache.read_bytes()
    with pytest.raises(gs.InputError, match="not this kernel's"):
        run(cache, kernel_id="other")
    assert cache.read_bytes() == before and len(list(cache.parent.iterdir())) == 1


def test_long_choices_and_another_run_outlast_a_repair(cache):
    digests, chosen = [bytes([k]) * 16 for k in range(9)], np.arange(5000) % 9 + 1
    with closing(PairCache(cache, cauchy, "k")) as one, closing(PairCache(cache, cauchy, "k")) as other:
        ids, _ = one.register(digests)
        other.register(digests)
        one.remember("plan", chosen)
        one.write(ids[:8], ids[:8], np.arange(8.0), None, 0)
        execute(cache, "UPDATE pairs SET value = 5 WHERE high = 1")
        with pytest.warns(gs.DataWarning, match="7 sound values"):
            one.read(ids, ids)
        other.write(ids[8:], ids[8:], np.array([8.0]), None, 0)
        assert np.array_equal(one.read(ids, ids), [np.nan, *range(1, 9)], equal_nan=True)
        assert np.array_equal(other.recall("plan"), chosen)


def test_no_sound_value_looks_damaged(cache):
    values, ids = np.array([-0.0, 0.0, 1.0, -3.0, 2.0**47, 2.0**62, 1e300, 5e-324]), np.arange(1, 9)
    with closing(PairCache(cache, cauchy, "k")) as store, warnings.catch_warnings(action="error"):
        store.register([bytes([k]) * 16 for k in range(8)])
        store.write(ids, ids, values, None, 0)
        assert np.array_equal(store.read(ids, ids), values)


def test_format_1_is_migrated_with_all_its_rows(cache):
    shutil.copyfile(FIXTURES / "format1" / "pair_cache.sqlite", cache)
    tables = {name: execute(cache, f"SELECT * FROM {name}") for name in ("kernel", "items", "pairs", "choices")}
    with pytest.raises(gs.InputError, match="made for the kernel 'halving'"):
        PairCache(cache, cauchy, "other")
    assert execute(cache, "PRAGMA user_version") == [(1,)]
    with closing(PairCache(cache, cauchy, "halving")) as store, warnings.catch_warnings(action="error"):
        store.audit(10**6)
    assert execute(cache, "PRAGMA user_version") == [(2,)]
    assert {name: [row[:-1] for row in execute(cache, f"SELECT * FROM {name}")] for name in tables} == tables
