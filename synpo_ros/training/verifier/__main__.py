"""`python -m synpo_ros.training.verifier models/verifier.onnx` rebuilds the shipped verifier."""

import sys

from synpo_ros.files import check_writable, write_atomically
from synpo_ros.training.verifier.rebuild import train_verifier

check_writable(sys.argv[1])
write_atomically(sys.argv[1], train_verifier().onnx)
