"""The `synpo` command."""
