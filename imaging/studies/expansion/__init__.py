"""Cumulus expansion from before and after images."""
