"""Table histories whose good and bad commits are known, for measuring what Lakeward notices."""
