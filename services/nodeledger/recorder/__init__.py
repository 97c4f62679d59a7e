"""From events that arrive to records: duplicates, deciding and timers."""
