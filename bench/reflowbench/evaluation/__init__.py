"""A trained flow on trial: the built-in metrics, their floors and the fit checks."""
