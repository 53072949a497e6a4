"""From unlabelled images to a table of labels: `embed` and `label`."""
