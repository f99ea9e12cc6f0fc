import importlib.util
import shutil
import sys
from pathlib import Path

import numba
import pytest

SOURCE = (
    "from gramsmith._numerics.compiled import compiled\n\n@compiled(fastmath=True)\ndef twice(x):\n    return 2 * x\n"
)


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Gives the function as a new process would find it, with its cache in `tmp_path`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "loop.py").write_text(SOURCE)

    def load():
        spec = importlib.util.spec_from_file_location("loop", tmp_path / "loop.py")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        monkeypatch.setitem(sys.modules, "loop", module)
        return module.twice

    return load


def is_from_cache(twice):
    assert twice(1.5) == 3
    return bool(twice.stats.cache_hits)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_truncated_cache_is_replaced(fresh, tmp_path, suffix):
    assert not is_from_cache(fresh())
    (file,) = tmp_path.glob(f"__pycache__/*.{suffix}")
    for kept in 0, file.stat().st_size // 2:
        file.write_bytes(file.read_bytes()[:kept])
        assert not is_from_cache(fresh())
        assert is_from_cache(fresh())


def test_code_for_other_types_is_not_used(fresh, tmp_path):
    twice = fresh()
    assert (twice(1), twice(1.5)) == (2, 3)
    shutil.copyfile(*sorted(tmp_path.glob("__pycache__/*.nbc")))
    assert not is_from_cache(fresh())


@pytest.mark.skipif(sys.platform == "win32", reason="the user's cache folder cannot be moved")
def test_no_folder_need_be_writable(fresh, tmp_path, monkeypatch):
    """A file stands where each folder should be, which stops even the superuser."""
    before = fresh()
    shutil.rmtree(tmp_path / "__pycache__")
    (tmp_path / "__pycache__").touch()
    for name in "HOME", "XDG_CACHE_HOME":
        monkeypatch.setenv(name, str(tmp_path / "__pycache__"))
    assert not is_from_cache(before) and not is_from_cache(fresh())


def test_all_loops_are_compiled_this_way():
    sources = (Path(__file__).parents[2] / "src").rglob("*.py")
    assert [path.name for path in sources if "cache=True" in path.read_text(encoding="utf-8")] == ["compiled.py"]
