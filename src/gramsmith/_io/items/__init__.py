"""The items that a kernel function compares: lines, FASTA records, JSON values, or a table's rows or column."""
