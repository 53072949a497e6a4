"""The commands that train or apply a model, and the folders that they write."""
