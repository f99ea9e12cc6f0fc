"""One named format a file, with its signature, reader and writer. `registry` lists them."""
