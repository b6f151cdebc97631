"""A late revert of a large update, against the MERGE that does the same in Spark."""
