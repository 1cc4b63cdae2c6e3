"""What analyses and plots share: argument validation, and labels and values of components."""
