"""The ways from a fitted model to an interval: profile, delta method and the test on cells."""
