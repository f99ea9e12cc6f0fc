"""One kernel from several that each cover some of the objects."""
