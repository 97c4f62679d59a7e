"""Node reports, cores and queue capacity, worked out from the state."""
