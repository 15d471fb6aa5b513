"""The report's figures, each built from finished estimates."""
