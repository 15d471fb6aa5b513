"""What to use on each data set, and how sure that is. It needs neither torch nor matplotlib."""
