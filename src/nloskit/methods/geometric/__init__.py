"""Methods that read geometry from the times of edges."""
