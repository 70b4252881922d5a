"""The best trial for a budget, and the cheapest that reaches the target power."""
