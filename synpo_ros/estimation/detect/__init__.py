"""Networks label the cells of a frame in which they see the object."""
