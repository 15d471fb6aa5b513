"""The built-in metrics, which every study measures unless it skips them."""
