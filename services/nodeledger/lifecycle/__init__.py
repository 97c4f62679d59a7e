"""The rules: the machines, deciding and evolving. No I/O, clock or randomness."""
