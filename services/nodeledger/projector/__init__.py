"""From a ledger to compacted topics of node reports, queue capacity and views."""
