"""The registry and the formats' modules agree, and everything else follows them."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gramsmith as gs
from gramsmith._io import OUTPUT_FORMATS, check_output, formats
from gramsmith._io.formats.registry import BY_NAME, BY_OUTPUT_SUFFIX


def test_every_module_is_listed():
    modules = {path.stem for path in Path(formats.__file__).parent.glob("*.py")}
    assert modules - {"__init__", "handler", "registry"} == {format.module for format in BY_NAME.values()}


@pytest.mark.parametrize("name", BY_NAME)
def test_a_format_has_a_writer_if_it_has_a_suffix(name):
    assert (BY_NAME[name].handler.write is not None) == (name in OUTPUT_FORMATS)


@pytest.mark.parametrize(("suffix", "name"), BY_OUTPUT_SUFFIX.items())
def test_what_a_suffix_writes_is_known_by_its_content_and_by_name(suffix, name, tmp_path):
    values = np.array([[1, 0.25], [0.25, 2]])
    path = tmp_path / f"m{suffix}"
    assert check_output(path) == name
    gs.write_matrix(path, values)
    unnamed = path.rename(tmp_path / "unnamed")
    for options in [{"format": name}] + [{}] * (not BY_NAME[name].bare):
        np.testing.assert_array_equal(gs.read_matrix(unnamed, **options), values)


def test_the_formats_are_listed_without_numpy():
    code = (
        "import sys; from gramsmith._io import FORMATS, OUTPUT_SUFFIXES, ReadOptions; sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
