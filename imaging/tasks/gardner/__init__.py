"""Gardner's grade of a blastocyst: expansion, inner cell mass (ICM) and trophectoderm (TE)."""
