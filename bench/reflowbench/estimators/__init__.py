"""The score and other statistics of points. They never see a model."""
