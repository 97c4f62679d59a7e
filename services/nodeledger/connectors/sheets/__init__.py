"""CSV sheets as people save them: inventories, and lists of outages."""
