PYTHON ?= python3
PARTS = all
export PYTHON PARTS
IN_VENV = . .venv/bin/activate &&
# Tests and the demo keep their DDS traffic on this machine. Humble knows only the second variable.
LOCAL = ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST $(if $(filter humble,$(ROS_DISTRO)),ROS_LOCALHOST_ONLY=1)
# A sourced ROS brings pytest plugins that a current pytest refuses.
NO_ROS_PLUGINS = -p no:launch_testing -p no:launch_ros

.PHONY: setup nodes test lint demo numpy1

setup: .venv/.ros-installed

# Only what a vehicle needs: no simulator, training or replay, and without a GPU, torch's CPU build.
nodes:
	@$(MAKE) --no-print-directory setup PARTS=nodes

test: setup
	$(IN_VENV) $(LOCAL) OMP_NUM_THREADS=1 python -m pytest $(NO_ROS_PLUGINS) -n auto --maxprocesses 4 --dist loadfile

lint: setup
	$(IN_VENV) python -m ruff check . && python -m ruff format --check . && python -m mypy && lint-imports

numpy1: setup
	$(IN_VENV) scripts/check_numpy1.sh

demo: setup
	$(IN_VENV) $(LOCAL) python -m emplan_ros.nodes.demo

.venv/.python-$(PARTS): setup.py emplan_ros/core/requirements.py scripts/requirements-ros.txt $(LOCK)
	@scripts/install_system.sh
	@scripts/install_python.sh
	@touch $@

# Launch files import from the installed copy of nodes/ and core/.
.venv/.ros-installed: .venv/.python-$(PARTS) CMakeLists.txt package.xml scripts/node.in scripts/install_messages.sh \
		$(wildcard msg/* launch/*.py config/* emplan_ros/nodes/*.py emplan_ros/core/*.py)
	@$(IN_VENV) { $(if $(filter all,$(PARTS)),python -m emplan_ros.scoring.precompile,true) & scripts/install_messages.sh && wait $$!; }
	@touch $@
