"""The readers of images, masks and tables; duplicates; splits."""
