"""`python -m synpo_ros.training.demo_model models/demo.synpo` rebuilds the demo's model."""

import sys

from synpo_ros.settings import TrainSettings
from synpo_ros.synthesis.demo_part import demo_part
from synpo_ros.training.train import train

if __name__ == "__main__":
    model = train(demo_part(), sys.argv[1], TrainSettings(samples=120_000), report=print)
    print(model.info["self_test"])
