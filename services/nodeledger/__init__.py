"""The system of record for a compute cluster."""
