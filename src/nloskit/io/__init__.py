"""One module per file format. Only this package knows other labs' conventions."""
