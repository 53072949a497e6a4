"""Classification into fine classes that sum into coarse ones."""
