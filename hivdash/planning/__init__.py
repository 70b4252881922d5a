"""Planning analyses of a schedule, one feature per module."""
