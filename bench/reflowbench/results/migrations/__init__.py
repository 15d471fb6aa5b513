"""What older results folders need in order to be read. Nothing here writes to them."""
