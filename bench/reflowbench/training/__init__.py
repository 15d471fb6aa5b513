"""Networks, the stream of pairs and the one training loop."""
