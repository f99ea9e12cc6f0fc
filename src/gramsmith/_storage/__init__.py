"""Files that are written whole or not at all, and the archive that holds results and models."""

from gramsmith._storage.archive import is_storable, load_state, save_state
from gramsmith._storage.destinations import atomic_path, check_writable, descriptor_of, is_stream, open_destination

__all__ = [
    "atomic_path", "check_writable", "descriptor_of", "is_storable", "is_stream", "load_state", "open_destination",
    "save_state",
]  # fmt: skip
