"""Servers, browsers and clients for the tests, the benchmarks and the screenshots."""
