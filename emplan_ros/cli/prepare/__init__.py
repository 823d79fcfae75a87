"""Turn recordings into a dataset for `emplan train` and `emplan evaluate`."""
