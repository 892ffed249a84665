"""Evidence for a classifier that the user already has, which stays as it is."""
