"""The design: its schema, serialization and migrations."""
