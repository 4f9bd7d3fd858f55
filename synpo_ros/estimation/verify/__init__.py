"""Whether a refined pose is right, and how precise it is."""
