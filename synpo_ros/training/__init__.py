"""From a mesh to a tested and calibrated model."""
