"""Base classes of plugins, and how plugins are found, named, checked and shipped."""
