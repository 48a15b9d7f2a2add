"""Forward models and their adjoints."""
