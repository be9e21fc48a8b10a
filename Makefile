PYTHON ?= python3
BIN := .venv/bin
HADOOP_VERSIONS := 2.10.2 3.3.6 3.4.2 3.5.0

.PHONY: demo test quick lint reference test-versions test-livy test-services test-archived soak benchmarks recording screenshot

demo: .venv/installed
	@echo "(For the commands below, first: source .venv/bin/activate)"
	@$(BIN)/yarnline demo $$([ -t 0 ] || echo --once)

test:
	@tests/system-packages
	@$(MAKE) --no-print-directory .venv/installed-dev
	@$(BIN)/python -c 'import gssapi' 2>/dev/null || $(BIN)/pip install --quiet --editable '.[kerberos]' >.venv/kerberos.log 2>&1 \
		|| echo "The extra [kerberos] did not compile, so its tests will be skipped. See .venv/kerberos.log"
	$(BIN)/pytest --numprocesses 3 --dist loadfile

quick: .venv/installed-dev
	$(BIN)/pytest --quiet --numprocesses auto -m 'not real and not slow' tests/unit tests/scenarios

reference: .venv/installed-dev
	$(BIN)/python -m tests.reference

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test-versions: .venv/installed-dev
	for version in $(HADOOP_VERSIONS); do \
		HADOOP_VERSION=$$version $(BIN)/pytest tests/real/test_jobs.py tests/real/test_restarts.py tests/real/test_history.py tests/real/test_use.py || exit 1; \
	done

test-livy: .venv/installed-dev
	$(BIN)/pytest -m livy

# A service's master listens on every address.
test-services: .venv/installed-dev
	$(BIN)/python -c 'from tests.real.yarn_services import classpath; classpath()'
	unshare --map-root-user --net sh -c 'ip link set lo up && $(BIN)/pytest -m services'

test-archived: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto --archived tests/scenarios

# It mounts a small disk to fill, so it needs root.
soak: .venv/installed-dev
	unshare --mount $(BIN)/python -m tests.soak

benchmarks: .venv/installed-dev
	$(BIN)/python -m benchmarks.recording
	$(BIN)/python -m benchmarks.deployments
	$(BIN)/python -m benchmarks.alerts
	$(BIN)/python -m benchmarks.sizing
	$(BIN)/python -m benchmarks.answers
	$(BIN)/python -m benchmarks.pages
	$(BIN)/python -m benchmarks.backlog
	$(BIN)/python -m benchmarks.timeline_server
	$(BIN)/python -m benchmarks.scale
	folder=$$(mktemp -d) && $(BIN)/python -m benchmarks.archive $$folder; rm -rf $$folder

recording: .venv/installed-dev
	$(BIN)/python -m tests.real.record_demo

screenshot: .venv/installed-dev
	$(BIN)/python -m tests.real.browser

.venv/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "yarnline needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[parquet,postgres]' --group dev
	@touch $@
