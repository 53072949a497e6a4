"""Agreement between and within observers."""
