"""The list of formats. Detection, the choices of --format, reading, writing and the checks of outputs follow it.

It holds what `--help` must know without NumPy. The rest is in the format's own module, as a `Handler` that has the
format's name in capitals.
"""

from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gramsmith._io.formats.handler import Handler


@dataclass(frozen=True)
class Format:
    name: str
    module: str
    written_as: tuple[str, ...] = ()  # the suffixes that choose it for an output; none if it is only read
    read_as: tuple[str, ...] = ()  # the suffixes that say as much as the option `format` does
    binary: bool = False
    bare: bool = False  # binary without a magic number, so that its first bytes may be anything
    extra: tuple[str, str] | None = None  # the package that it needs, and our extra that brings it

    @property
    def handler(self) -> "Handler":
        found: Handler = getattr(import_module(f"{__package__}.{self.module}"), self.name.upper())
        return found


_PLINK_BINARY = tuple(f".{kind}.bin" for kind in ("rel", "mibs", "king", "mdist", "dist", "ld", "vcor1", "vcor2"))
# Where two would claim a file, the earlier has it.
_ALL = (
    Format("csv", "delimited", (".csv", "")),
    Format("tsv", "delimited", (".tsv", ".txt", ".tab")),
    Format("xlsx", "excel", (".xlsx",), binary=True, extra=("openpyxl", "excel")),
    Format("parquet", "parquet", (".parquet", ".pq"), (".parquet",), binary=True, extra=("pyarrow", "parquet")),
    Format("npy", "npy", (".npy",), (".npy",), binary=True),
    Format("npz", "npz", (".npz",), (".npz",), binary=True),
    Format("mtx", "matrix_market", (".mtx",), (".mtx",)),
    Format("blast", "blast", read_as=(".m8", ".blast", ".b6")),
    Format("grm", "gcta"),
    Format("grm_bin", "gcta", (".grm.bin",), (".grm.bin",), binary=True, bare=True),
    Format("plink", "plink", (".rel",)),
    Format("plink_bin", "plink", (".rel.bin",), _PLINK_BINARY, binary=True, bare=True),
    Format("ld", "linkage"),
    Format("genome", "relatedness"),
    Format("king", "relatedness"),
    Format("sourmash", "sourmash"),
    Format("fastani", "fastani"),
    Format("long", "long", (".long",)),
    Format("libsvm", "libsvm", (".libsvm", ".svm"), (".libsvm",)),
    Format("phylip", "phylip", (".phy", ".phylip", ".dist")),
    Format("nexus", "nexus"),
    Format("mega", "mega"),
    Format("nonmem", "nonmem"),
    Format("sas", "sas"),
    Format("mplus", "mplus"),
    Format("stata", "stata"),
    Format("boxed", "boxed"),
    Format("printed", "printed"),
    Format("spss", "spss"),
    Format("journal", "journal"),
    Format("covmat", "covmat"),
    Format("matrix", "delimited"),
)
BY_NAME = {format.name: format for format in _ALL}
BY_INPUT_SUFFIX = {suffix: format.name for format in _ALL for suffix in format.read_as}
BY_OUTPUT_SUFFIX = {suffix: format.name for format in _ALL for suffix in format.written_as}
FORMATS = tuple(BY_NAME)
OUTPUT_FORMATS = tuple(format.name for format in _ALL if format.written_as)
OUTPUT_SUFFIXES = tuple(format.written_as[0] for format in _ALL if format.written_as)
