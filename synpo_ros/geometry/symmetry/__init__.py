"""The rotations that leave a part looking the same, and how they are found."""
