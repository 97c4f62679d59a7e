"""Reads what schedulers and their administrators already have. One module for each kind."""
