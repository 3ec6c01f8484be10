# Each target sets up what it needs in .venv.
PYTHON ?= $(shell for p in python3 python3.12 python3.11; do \
	$$p -c 'import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))' 2>/dev/null && echo $$p && break; done)
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable
EXTRAS_dev := dev,onnx
EXTRAS_lab := dev,cluster,lab

.PHONY: demo test pytest lint lab gpu-check

demo: .venv/installed
	$(BIN)/tune-ssl search --space lr_dropout --data demo --quick --study studies/demo

# mypy alone would leave a core idle for most of a minute.
test: .venv/installed-dev
	$(MAKE) --jobs 2 lint pytest

# The tests start hundreds of processes, which shouldn't each compile the source or keep idle threads spinning. Much of
# their time is waiting.
pytest: .venv/installed-dev
	$(BIN)/python -m compileall -q tune_ssl
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs nothing, so it needs no network. DATA may name a folder with the thesis's data.
gpu-check:
	$(if $(wildcard $(BIN)/python),$(BIN)/python,$(PYTHON)) benchmarks/gpu_check.py $(if $(DATA),--data '$(DATA)') $(ARGS)

# As root, with iproute2, openssh-server and rsync. Nothing leaves the namespaces that it makes.
lab: .venv/installed-lab
	unshare --net --pid --uts --mount-proc --fork --kill-child \
		env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin LANG=C.UTF-8 $(CURDIR)/$(BIN)/python -m pytest tests/lab/scenarios.py $(ARGS)

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "tune-ssl needs Python 3.11 or 3.12. Name one with: make PYTHON=/path/to/python" >&2; exit 2; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing tune-ssl into .venv, which takes a few minutes the first time."
	$(INSTALL) .
	@touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing tune-ssl and its development tools into .venv, which takes a few minutes the first time."
	$(INSTALL) '.[$(EXTRAS_$*)]'
	@touch $@ .venv/installed
