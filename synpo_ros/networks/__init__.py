"""The networks, how they run, and the model file."""
