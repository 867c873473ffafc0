"""Training, written once for both families."""
