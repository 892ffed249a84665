"""One page in which to browse a model. Python gathers its data, and `page/` shows them."""
