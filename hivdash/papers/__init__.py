"""Reproducing the two papers' experiments, tables and claims."""
