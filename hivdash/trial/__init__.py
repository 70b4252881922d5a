"""The two-arm trial: its plan, its test and its power."""
