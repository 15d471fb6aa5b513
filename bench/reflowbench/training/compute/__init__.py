"""What work costs, how it is counted, and how many steps a budget buys."""
