"""The kinds of input: how each is read, cut into parts, and has parts removed."""
