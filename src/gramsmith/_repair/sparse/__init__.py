"""The repair of a sparse matrix whose zeros are values, which never forms an n by n array."""
