"""Pictures of meshes, with no OpenGL or display."""
