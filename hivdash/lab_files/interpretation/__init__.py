"""Stage 3 of the reader: from records to participants, arms, days and readings."""
