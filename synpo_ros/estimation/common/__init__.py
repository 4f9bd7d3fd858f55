"""What the stages of estimation share: the frame, the surface and its views."""
