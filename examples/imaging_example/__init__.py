"""An example of a package that extends imaging without changing it."""
