"""Locating, cropping, flips and augmentation."""
