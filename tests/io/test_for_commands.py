"""What the commands ask of files: streams of rows, further matrices, and flags for every option in a message."""

import dataclasses
import io
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import typer

import gramsmith as gs
from gramsmith._cli import main
from gramsmith._cli.files import ReadingFlags
from gramsmith._cli.flags import as_command
from gramsmith._io import ReadOptions, read_companion, read_file, stream_rows

ROWS = [[1.5, 2], [3, np.nan], [5, 6.25], [7, 8]]
PLAIN = "1.5,2\n3,\n5,6.25\n7,8\n"
NAMED = "id,x,y\n" + "".join(f"{k},{line}\n" for k, line in zip(["007", "8", "NA", "b"], PLAIN.split(), strict=True))


@pytest.mark.parametrize(
    ("content", "labels", "columns"),
    [
        (PLAIN, None, None),
        ("Title\n\nx,y\n" + PLAIN, None, ["x", "y"]),
        (PLAIN.replace(",", ";").replace(".", ",").encode("utf-16"), None, None),
        (NAMED, ["007", "8", "NA", "b"], ["x", "y"]),
    ],
)
def test_streams(content, labels, columns, saved):
    batches = list(stream_rows(saved(content), ReadOptions(), batch=3))
    np.testing.assert_array_equal(np.vstack([batch.values for batch in batches]), ROWS)
    assert [len(batch.lines) for batch in batches] == [3, 1]
    assert ([label for batch in batches for label in batch.labels or ()] or None) == labels
    assert batches[0].columns == columns


def test_a_stream_from_a_binary_file(tmp_path):
    np.save(tmp_path / "x.npy", ROWS)
    batches = list(stream_rows(tmp_path / "x.npy", ReadOptions(), batch=3))
    np.testing.assert_array_equal(np.vstack([batch.values for batch in batches]), ROWS)
    assert batches[1].lines == [4]


def test_a_pipe_is_read_as_it_fills():
    reader, writer = os.pipe()
    os.set_blocking(reader, False)  # reading too far then ends the stream instead of hanging the test
    with open(reader, "rb") as source, open(writer, "wb", buffering=0) as sink:
        batches = stream_rows(source, ReadOptions())
        sink.write(PLAIN.encode())
        assert next(batches).lines == [1, 2, 3, 4]
        sink.write(b"9,10\n11,")
        assert next(batches).values.tolist() == [[9, 10]]
        sink.write(b"12,13\n")
        with pytest.raises(gs.InputError, match="line 6 has 3 cells"):
            next(batches)


@pytest.mark.parametrize("text", ["1\n2\n3\n4\n5\n6\n", "weight\n1\n2\n3\n4\n5\n6\n", "1,2,3,4,5,6\n"])
def test_weight_vectors(text, saved):
    assert list(read_companion(saved(text), ReadOptions(), vector=True).matrix) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("text", ["a,1\nb,2\n", "name,weight\na,1\nb,2\n", "a,b\n1,2\n", "a;1,0\nb;2,0\n"])
def test_labelled_weight_vectors(text, saved):
    assert read_companion(saved(text), ReadOptions(), vector=True).matrix.to_dict() == {"a": 1, "b": 2}


def test_further_files_take_only_the_options_that_they_need(saved, same):
    options = ReadOptions(percent=True, triangle="upper", skip_rows=2, format="long")
    same(read_companion(saved("100,1\n1,100\n"), options).matrix, [[100, 1], [1, 100]])
    same(read_companion(saved("1,2\n0,1\n"), options).matrix, [[1, 2], [2, 1]])


def test_commands_ask_about_percentages_only_where_the_scale_matters(saved, same):
    np.save(file := io.BytesIO(), [[100, 45], [45, 100]])
    same(read_file(path := saved(file.getvalue()), ReadOptions()).matrix, [[100, 45], [45, 100]])
    with pytest.raises(gs.InputError, match=r"--percent to divide .* --no-percent"):
        read_file(path, ReadOptions(as_flags=True), correlation=True)


def test_every_option_is_a_flag():
    app = typer.Typer(add_completion=False)

    @app.command()
    @as_command
    def command(reading: ReadingFlags):
        return reading.options()

    flags = {flag for parameter in typer.main.get_command(app).params for flag in parameter.opts}
    options = {field.name for field in dataclasses.fields(ReadOptions)} - {"as_flags", "sparse"}
    assert flags == {"--json", *map(ReadOptions(as_flags=True).name, options)}
    given = app(["--no-percent", "--missing", "-9", "--delimiter", "tab"], standalone_mode=False)
    assert given == ReadOptions(percent=False, missing=("-9",), delimiter="\t", as_flags=True)


def test_pandas_is_not_loaded_until_a_file_needs_it():
    code = "import sys, gramsmith as gs; gs.read_matrix, gs.write_matrix; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_notes_are_warnings_in_python_and_printed_once_by_commands(saved, capsys):
    path = saved("My title\n\n,a,b\na,1,\nb,0.5,1\n")
    with pytest.warns(gs.DataWarning) as caught:
        gs.read_matrix(path)
    notes = [f"{path}: skipped line 1 above the values.", f"{path}: mirrored the lower triangle."]
    assert [(str(warning.message), warning.filename) for warning in caught] == [(note, __file__) for note in notes]
    assert main(["check", str(path)]) == 0
    assert "".join(capsys.readouterr()).count("mirrored") == 1


def test_a_stream_of_parquet_is_known_without_its_suffix():
    pd.DataFrame(ROWS, columns=["x", "y"]).to_parquet(file := io.BytesIO())
    (batch,) = stream_rows(io.BytesIO(file.getvalue()), ReadOptions())
    np.testing.assert_array_equal(batch.values, ROWS)
