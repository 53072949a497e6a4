"""Analyses that train no network. Each has its reader, its method and its report."""
