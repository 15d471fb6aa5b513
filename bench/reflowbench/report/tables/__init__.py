"""The report's tables, each built from finished estimates."""
