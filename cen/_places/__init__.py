"""How an input is cut into words, sentences, regions or columns, and what removing one means."""
