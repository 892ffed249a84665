"""The experiments of the paper on images, text and poverty."""
