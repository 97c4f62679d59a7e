"""The log in SQLite: blocks of chained records, and the indexes and snapshots derived from them."""
