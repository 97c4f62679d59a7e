"""Slurm: its node lists as text or JSON, the jobs on them, and its history of outages."""
