"""Stage 2 of the reader: from sheets of cells to one long table of records."""
