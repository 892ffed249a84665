"""What would change a decision: of a table's columns, or of a text's or a photo's parts."""
