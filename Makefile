# Each target sets up what it needs, in .venv or .rosenv.
PYTHON ?= python3
TORCH ?= torch==2.13.0
DISTRO ?= jazzy
ROSENV = .rosenv/$(DISTRO)
SHELL = bash
IN_WORKSPACE = source $(ROSENV)/bin/activate && cd $(ROSENV) \
  && source interfaces/install/local_setup.bash \
  && python -m colcon --log-level error build --paths "$(CURDIR)" \
  && source install/local_setup.bash && cd "$(CURDIR)" \
  && ROS_DISTRO=$(DISTRO) test/ros/on_loopback.sh

.PHONY: demo test test-ros soak lint

demo: .venv/runtime
	.venv/bin/synpo demo

test: .venv/development
	.venv/bin/python -m pytest $(ARGS)

lint: .venv/development
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

# The nodes under test are the ones that colcon installs. .venv trains their model.
test-ros: $(ROSENV)/runtime .venv/development
	export SYNPO_TRAINING_PYTHON="$(CURDIR)/.venv/bin/python"; $(IN_WORKSPACE) pytest test/ros $(ARGS)

soak: $(ROSENV)/runtime
	$(IN_WORKSPACE) $(ROSENV)/install/synpo_ros/lib/synpo_ros/soak $(ARGS)

.venv/runtime: setup.py
	$(PYTHON) -m venv .venv
	.venv/bin/pip install -q -e .
	touch $@

.venv/development: .venv/runtime
	.venv/bin/pip install -q --no-compile "$(TORCH)" -e ".[train,step,bags,dev]"
	touch $@

$(ROSENV)/ros: test/ros/install_ros.sh $(wildcard test/ros/interfaces/*/*.msg)
	test/ros/install_ros.sh $(PYTHON) $(DISTRO) $(ROSENV)
	touch $@

$(ROSENV)/runtime: $(ROSENV)/ros setup.py
	$(ROSENV)/bin/pip install -q --no-compile numpy==1.26.4 -e .
	touch $@
