"""Semi-supervised models, and their weights beside the model of the labelled rows alone."""
