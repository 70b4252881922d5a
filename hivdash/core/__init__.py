"""Errors, validation, array helpers, formatting and progress reporting. Nothing here is specific to HIV."""
