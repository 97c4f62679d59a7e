"""The other end of the HTTP service: what `--server` and `Client` use."""
