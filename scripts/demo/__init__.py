"""Generates the demo scene: a fictional island, sampled like a laser scan."""
