"""Kafka as the log of record. Only `cluster` and the modules that it imports know aiokafka."""
