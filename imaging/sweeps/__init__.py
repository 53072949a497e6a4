"""Planning, running and ranking the trials of a sweep."""
