"""The registry of shipped models, and where any model is loaded from."""
