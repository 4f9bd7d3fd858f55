"""The image scales at which the networks that label cells are trained.

A span is the object's diameter in pixels.
"""

# The sides of an input are multiples of this.
BLOCK = 16
# The output strides, in pixels.
CELL, FINDER_CELL = 4, 8
# The smallest and the largest span in each network's training images.
REGIONS_SPANS, FINDER_SPANS, CLOSE_UP_SPANS = (36.0, 70.0), (31.0, 72.0), (48.0, 70.0)
CLOSE_UP_SIDE = 64
# A cell is centred on its first pixel, so a silhouette is offset by this many pixels.
SILHOUETTE_SHIFT = (CELL - 1) / 2
# The finder outputs offsets in cells and log(span / FINDER_SPAN), both times FINDER_GAIN. The gain
# brings them to the range of its logits, with which they share one 8-bit quantisation scale.
FINDER_SPAN, FINDER_GAIN = 34.0, 6.0
