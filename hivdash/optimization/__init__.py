"""Optimization of sample days subject to a clinic's rules."""
