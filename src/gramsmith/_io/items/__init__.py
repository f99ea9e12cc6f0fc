"""Files whose rows are items or observations: lines, FASTA records, JSON values, or a table's rows or column."""
