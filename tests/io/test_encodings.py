"""From bytes to text: no label is garbled without a note, wherever in a file it stands."""

import itertools
import warnings

import charset_normalizer
import pytest

import gramsmith as gs
from gramsmith._io import ReadOptions, read_file, read_items, stream_rows

WESTERN = ["é", "€", "±", "Zürich", "°C", "µg"]
OTHERS = ["Ж", "和", "東京", "😀", "sp|P1|X"]
UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


def table(a, b, gap=","):
    return f",{a},{b}\n{a},1,0.5\n{b},0.5,1\n".replace(",", gap)


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_small_tables_keep_their_labels(encoding, saved):
    names = WESTERN if encoding == "cp1252" else WESTERN + OTHERS
    for labels, gap in itertools.product(itertools.combinations(names, 2), ",\t"):
        found = read_file(saved(table(*labels, gap).encode(encoding)), ReadOptions())
        assert (tuple(found.rows), bool(found.notes)) == (labels, encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252"])
def test_the_librarys_own_choice_misreads_some_of_them(encoding):
    """Once this fails, `best()` can take the place of our ranking."""

    def best(text):
        candidates = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
        return str(charset_normalizer.from_bytes(text.encode(encoding), cp_isolation=candidates, threshold=1.0).best())

    texts = [table(*labels, gap) for labels in itertools.combinations(WESTERN, 2) for gap in ",\t"]
    assert any(best(text) != text for text in texts)


@pytest.mark.parametrize("encoding", UNICODE)
def test_a_chunk_may_end_inside_a_character(encoding, read, monkeypatch):
    for size in range(6, 24):
        monkeypatch.setattr("gramsmith._io.source._CHUNK_BYTES", size)
        assert list(read(table("a東京", "😀é").encode(encoding)).index) == ["a東京", "😀é"]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_late_accent_settles_the_encoding(encoding, saved, monkeypatch):
    monkeypatch.setattr("gramsmith._io.source._CHUNK_BYTES", 500)
    text = "".join(f"a{k},b{k},0.5\n" for k in range(400)) + "Zürich,a0,1\n"
    found = read_file(saved(text.encode(encoding)), ReadOptions())
    assert "Zürich" in found.rows
    assert bool(found.notes) == (encoding == "cp1252")


def test_a_late_change_of_encoding_is_refused(refusal, monkeypatch):
    monkeypatch.setattr("gramsmith._io.source._CHUNK_BYTES", 500)
    message = refusal("é,b,1\n".encode() + b"a,b,0.5\n" * 400 + "é,a,1\n".encode("cp1252"))
    assert "not text in utf_8 throughout" in message
    assert 'encoding="NAME"' in message


def test_text_that_no_candidate_reads_asks_for_its_encoding(read, refusal):
    content = table("東京、", "大阪").encode("shift_jis")
    assert 'encoding="NAME"' in refusal(content)
    assert list(read(content, encoding="shift_jis").index) == ["東京、", "大阪"]


def test_a_byte_order_mark_alone_is_an_empty_file(refusal):
    assert "is empty" in refusal("".encode("utf-8-sig"))


@pytest.mark.parametrize(
    "reader",
    [
        lambda path, **options: gs.read_matrix(path, **options),
        lambda path, **options: list(stream_rows(path, ReadOptions(**options), batch=1)),
        lambda path, **options: read_items(str(path), ReadOptions(**options), "lines", None, None),
        lambda path, **options: read_items(str(path), ReadOptions(**options), "rows", None, None),
    ],
    ids=["matrix", "stream", "lines", "rows"],
)
def test_every_reader_says_once_that_text_was_not_unicode(reader, saved):
    path = saved(table("банк", "нефть").encode("cp1251"))
    with pytest.warns(gs.DataWarning, match="not Unicode, so read as Windows-1252") as caught:
        reader(path)
    assert len(caught) == 1
    with warnings.catch_warnings(action="error"):
        reader(path, encoding="cp1251")
