"""The layout of the verifier's input and output, which needs no torch."""

from enum import IntEnum

# The input is PLANES square pictures, then one more whose first row holds SCALARS numbers.
SIDE, PLANES, SCALARS = 32, 19, 16


class Outcome(IntEnum):
    """What a refined pose can turn out to be. The network's first outputs are their logits."""

    RIGHT = 0
    ABSENT = 1  # something else is there, perhaps a similar part
    MISPLACED = 2  # the object is there, in another pose
    HIDDEN = 3  # too little of it shows
    RESIZED = 4  # its size in the depth image is not the mesh's
    MISALIGNED = 5  # the colour image is shifted against the depth


# Three more outputs follow: the logarithm of the size in the depth image over the mesh's, the shift
# of the colour image in diameters, and the logarithm of the factor that the covariance needs.
SIZE, SHIFT, SPREAD = range(len(Outcome), len(Outcome) + 3)
OUTPUTS = SPREAD + 1
# The size and the shift are given times this, to be of the same order as the logits.
GAIN = 10.0
