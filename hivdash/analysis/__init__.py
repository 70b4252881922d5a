"""The finished trial: a plan fixed beforehand, its test, and the estimates that go with it."""
