"""Limits of control groups, on trees of files as the kernel lays them out."""

import sys

import pytest

import gramsmith as gs
from gramsmith import _memory

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="control groups are Linux's")
MB = 2**20
UNIFIED = "35 24 0:30 {root} {at} rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate"
SEPARATE = (
    "37 36 0:33 / {at}/cpu rw - cgroup cgroup rw,cpu\n40 36 0:36 {root} {at}/memory rw - cgroup cgroup rw,memory\n"
    "46 36 0:42 / {at}/unified rw - cgroup2 cgroup2 rw"
)


def group(path, limit, anonymous=0, cached=0):
    used = (anonymous + cached) * MB
    limit = limit and limit * MB
    return {
        f"{path}/memory.max": limit or "max",
        f"{path}/memory.current": used,
        f"{path}/memory.stat": f"anon {anonymous * MB}\ninactive_file {cached * MB}\nactive_file 0",
    }


def old_group(path, limit, anonymous=0, cached=0):
    return {
        f"memory/{path}/memory.limit_in_bytes": limit * MB if limit else 2**63 - 4096,
        f"memory/{path}/memory.usage_in_bytes": (anonymous + cached) * MB,
        f"memory/{path}/memory.stat": f"inactive_file 0\ntotal_inactive_file {cached * MB}",
    }


MACHINES = {
    "a job's step under Slurm": ("0::/job/step/task", UNIFIED, "/", group("job", 150, 50) | group("job/step", None)),
    "a slice that others use": ("0::/slice/me", UNIFIED, "/", group("slice", 900, 800) | group("slice/me", 500, 50)),
    "files in the page cache": ("0::/", UNIFIED, "/", group(".", 150, 50, cached=99)),
    "part of the tree": ("0::/docker/a b/app", UNIFIED, r"/docker/a\040b", group("app", 110, 10) | group(".", 900)),
    "Slurm, version 1": ("5:cpu:/x\n4:memory:/job/step\n0::/", SEPARATE, "/", old_group("job", 200, 100, cached=70)),
    "Docker, version 1": ("4:memory:/docker/1f", SEPARATE, "/docker/1f", old_group(".", 150, 50)),
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    def lay_out(memberships, mounts, root, files):
        monkeypatch.setattr(_memory, "_PROCESS_FOLDER", tmp_path)
        (tmp_path / "cgroup").write_text(memberships + "\n")
        (tmp_path / "mountinfo").write_text(mounts.format(root=root, at=tmp_path / "tree") + "\n")
        for name, content in files.items():
            (path := tmp_path / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{content}\n")

    return lay_out


@pytest.mark.parametrize("name", MACHINES)
def test_the_tightest_group_above_us_counts(machine, name):
    machine(*MACHINES[name])
    assert _memory.available_memory() == 100 * MB
    with pytest.raises(gs.InputError, match=r"0\.1 GiB is available"):
        _memory.require_memory(200 * MB, "This", "")


@pytest.mark.parametrize("memberships", ["0::/job", "", "nonsense"])
def test_no_limit_is_invented(machine, memberships):
    machine(memberships, UNIFIED, "/", group("job", None, 50) | group("other", 1))
    assert _memory.available_memory() > 200 * MB
