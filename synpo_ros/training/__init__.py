"""From a mesh to a tested model."""
