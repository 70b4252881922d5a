"""Stage 1 of the reader: from a file's bytes to sheets of cells."""
