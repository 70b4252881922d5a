"""Handling of PCR plate exports: wells, sample names and sample maps."""
