PYTHON ?= python3
export PYTHON
IN_VENV = . .venv/bin/activate &&
# Tests and the demo keep their DDS traffic on this machine. Humble knows only the second variable.
LOCAL = ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST $(if $(filter humble,$(ROS_DISTRO)),ROS_LOCALHOST_ONLY=1)
# A sourced ROS brings pytest plugins that a current pytest refuses.
NO_ROS_PLUGINS = -p no:launch_testing -p no:launch_ros

.PHONY: setup test lint demo

setup: .venv/.ros-installed

test: setup
	$(IN_VENV) $(LOCAL) OMP_NUM_THREADS=1 pytest $(NO_ROS_PLUGINS) -n auto --maxprocesses 4 --dist loadfile

lint: setup
	$(IN_VENV) ruff check . && ruff format --check . && mypy && lint-imports

demo: setup
	$(IN_VENV) $(LOCAL) python -m emplan_ros.nodes.demo

.venv/.python-installed: setup.py emplan_ros/core/requirements.py scripts/requirements-ros.txt
	@scripts/install_system.sh
	@scripts/install_python.sh
	@touch $@

.venv/.ros-installed: .venv/.python-installed CMakeLists.txt package.xml scripts/node.in $(wildcard msg/* launch/*.py config/*)
	@$(IN_VENV) scripts/install_messages.sh
	@touch $@
