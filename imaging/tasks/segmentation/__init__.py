"""Segmentation of one object in each image."""
