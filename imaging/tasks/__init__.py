"""The task registry, and a package for each kind of task."""
