# Each target sets up what it needs, in .venv, .rosenv or .oldest.
# ONNX Runtime has no build for a Python newer than the one in .python-version.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
TORCH ?= torch
DISTRO ?= jazzy
ROSENV = .rosenv/$(DISTRO)
SHELL = bash
IN_WORKSPACE = source $(ROSENV)/bin/activate && cd $(ROSENV) \
  && source interfaces/install/local_setup.bash \
  && python -m colcon --log-level error build --paths "$(CURDIR)" \
  && source install/local_setup.bash && cd "$(CURDIR)" \
  && ROS_DISTRO=$(DISTRO) test/ros/on_loopback.sh

# Every library is used here: files are read, poses are found, and a network is trained and stored.
OLDEST_TESTS = $(wildcard $(patsubst %,test/test_%*.py,bags camera estimator image_files label \
  mesh_f messages model_file output_rule process training_loop hand_eye robot_poses))

.PHONY: demo test test-oldest test-ros soak lint

demo: .venv/runtime
	.venv/bin/synpo demo

test: .venv/development
	.venv/bin/python -m pytest $(ARGS)

test-oldest: .oldest/bounds
	PYTHONPATH="$(CURDIR)" .oldest/bin/python -m pytest -q -p no:cacheprovider $(OLDEST_TESTS) $(ARGS)

lint: .venv/development
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

# The nodes under test are the ones that colcon installs.
test-ros: $(ROSENV)/runtime
	$(IN_WORKSPACE) pytest test/ros $(ARGS)

soak: $(ROSENV)/runtime
	$(IN_WORKSPACE) $(ROSENV)/install/synpo_ros/lib/synpo_ros/soak $(ARGS)

.venv/runtime: setup.py
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -e .
	touch $@

.venv/development: .venv/runtime
	.venv/bin/pip install -q --no-compile "$(TORCH)" -e ".[train,step,bags,dev]"
	touch $@

# conda-forge has old torch as a CPU build, where PyPI's is gigabytes of CUDA.
.oldest/bounds: setup.py
	rm -rf .oldest
	micromamba create -q -y -p ./.oldest -c conda-forge python=3.10 pip \
	  "py$$($(PYTHON) test/lower_bounds.py train | grep ^torch)=cpu*"
	pins=$$($(PYTHON) test/lower_bounds.py train step bags | grep -v ^torch) \
	  && .oldest/bin/python -m pip install -q --no-compile $$pins hypothesis lxml pycollada pytest
	touch $@

$(ROSENV)/ros: test/ros/install_ros.sh $(wildcard test/ros/interfaces/*/*.msg)
	test/ros/install_ros.sh $(PYTHON) $(DISTRO) $(ROSENV)
	touch $@

$(ROSENV)/runtime: $(ROSENV)/ros setup.py
	$(ROSENV)/bin/pip install -q --no-compile "numpy==1.26.4;python_version<'3.13'" -e .
	touch $@
