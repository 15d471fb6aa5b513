"""From a study to jobs, workers and the store."""
