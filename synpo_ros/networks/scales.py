"""The scales at which the networks that label cells know an object.

A span is the object's diameter in pixels.
"""

# Sides of their inputs are multiples of this.
BLOCK = 16
# Pixels between the cells of their outputs.
CELL, FINDER_CELL = 4, 8
# The smallest and the largest that training shows.
REGIONS_SPANS, FINDER_SPANS, CLOSE_UP_SPANS = (36.0, 70.0), (31.0, 72.0), (48.0, 70.0)
CLOSE_UP_SIDE = 64
# A cell is centred on its first pixel, so their silhouette lies this far off the picture.
SILHOUETTE_SHIFT = (CELL - 1) / 2
# The finder gives offsets in cells, and the logarithm of the span over the first of these, all
# times the second: in 8 bits, they share one scale with its logits.
FINDER_SPAN, FINDER_GAIN = 34.0, 6.0
