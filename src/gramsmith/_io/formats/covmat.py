"""A table whose columns are named in a comment above it, as by CosmoMC, Cobaya, MontePython and numpy.savetxt."""

from gramsmith._io.formats.delimited import read_delimited
from gramsmith._io.formats.handler import Handler
from gramsmith._io.labels import as_index, tidy
from gramsmith._io.records import MatrixFile, PairTable
from gramsmith._io.source import Source
from gramsmith._io.table.rows import commented_names


def _read(source: Source) -> MatrixFile | PairTable:
    reading, names = (
        source.reading,
        commented_names(source.sample, is_sure=source.suffix == ".covmat" or bool(source.reading.format)),
    )
    found = read_delimited(source)
    is_bare = isinstance(found, MatrixFile) and found.rows is None and found.columns is None
    if isinstance(found, MatrixFile) and is_bare and len(names) == found.values.shape[1]:
        found.columns = as_index([tidy(name, reading) for name in names])
        reading.note("read the comment above the values as the labels of the columns.")
    return found


def _resembles(source: Source) -> bool:
    return source.reading.options.labels is None and bool(
        commented_names(source.sample, is_sure=source.suffix == ".covmat")
    )


COVMAT = Handler(resembles=_resembles, read=_read)
