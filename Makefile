# The usual tasks, over CMake. Each first installs the system and Python packages that it lacks.
#
#   make                          build/tazza, build/libtazza.so and build/libtazza.a
#   make demo                     classify some pictures with the small model in examples/
#   make classify PHOTO=cat.jpg   classify a photo with ResNet-50
#   make test [ARGS="-k conv"]    the C and Python tests
#   make bench [ARGS=--help]      compare with ONNX Runtime and OpenVINO
#   make bench-expr               compare expressions with NumPy, numexpr and plain C
#   make bench-tflite             compare TFLite models with LiteRT
#   make python                   the package, to import with PYTHONPATH=build/python
#   make lint, make format, make sanitize, make clean
#   make install [PREFIX=/usr/local] [DESTDIR=]

PREFIX ?= /usr/local
PYTHON ?= python3
JOBS ?= $(shell nproc)

VENV_PYTHON = $(CURDIR)/.venv/bin/python
WITH_TAZZA = PYTHONPATH="$(CURDIR)/build/python"
C_FILES = $(shell find include src cli python tests examples -name '*.[ch]')
CTEST = ctest --output-on-failure --no-tests=error -j $(JOBS)
export PYTHON
MAKEFLAGS += --no-print-directory

.PHONY: all demo classify test bench bench-expr bench-tflite python lint format sanitize install clean
.NOTPARALLEL:

# Configures the folder $(1) with the options $(2).
configure = cmake -S . -B $(1) --log-level=WARNING $(2)
WITH_PYTHON = -DPython_EXECUTABLE="$(VENV_PYTHON)"

all: packages-build
	@$(call configure,build)
	@cmake --build build -j $(JOBS) --target tazza_command tazza_shared tazza_static

demo: all
	@examples/demo.sh

classify: photo all .venv/examples.txt
	@PYTHON="$(VENV_PYTHON)" examples/classify.sh "$(PHOTO)"

python: packages-build .venv/types.txt
	@$(call configure,build,$(WITH_PYTHON))
	@cmake --build build -j $(JOBS) --target tazza_python

test: packages-build packages-test .venv/test.txt
	@$(call configure,build,$(WITH_PYTHON) -DTAZZA_TESTS=ON)
	@cmake --build build -j $(JOBS)
	cd build && $(CTEST)
	$(WITH_TAZZA) .venv/bin/python -m pytest -q $(ARGS)

bench: python .venv/bench.txt
	$(WITH_TAZZA) .venv/bin/python bench/versus.py $(ARGS)

bench-tflite: python .venv/bench.txt
	$(WITH_TAZZA) .venv/bin/python bench/tflite.py $(ARGS)

bench-expr: python .venv/bench.txt
	$(WITH_TAZZA) .venv/bin/python bench/expressions.py $(ARGS)

lint: packages-build packages-test packages-lint .venv/lint.txt
	@$(call configure,build,$(WITH_PYTHON) -DTAZZA_TESTS=ON)
	.venv/bin/python scripts/check_layers.py
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy
	@echo clang-format; .venv/bin/clang-format --dry-run --Werror $(C_FILES)
	@echo clang-tidy; echo $(filter %.c,$(C_FILES)) | \
	    xargs -n 8 -P $(JOBS) clang-tidy-14 -p build --quiet

format: .venv/lint.txt
	.venv/bin/ruff format .
	@.venv/bin/clang-format -i $(C_FILES)

sanitize: packages-build packages-test
	@$(call configure,build-asan,-DTAZZA_TESTS=ON -DTAZZA_SANITIZE=address$(COMMA)undefined)
	@cmake --build build-asan -j $(JOBS)
	cd build-asan && $(CTEST)
COMMA = ,

install: all
	DESTDIR="$(DESTDIR)" cmake --install build --prefix "$(PREFIX)"

clean:
	rm -rf build build-asan dist

.PHONY: photo packages-build packages-test packages-lint
photo:
	@test -f "$(PHOTO)" || { echo 'usage: make classify PHOTO=cat.jpg (no file "$(PHOTO)")'; exit 2; }

packages-build packages-test packages-lint: packages-%:
	@scripts/packages.sh $*

.venv/made:
	@scripts/packages.sh python
	$(PYTHON) -m venv .venv
	@.venv/bin/python -c 'import tomllib' 2>/dev/null || .venv/bin/python -m pip install -q tomli
	@touch $@

# One of pyproject.toml's extras. The list of what was installed doubles as its stamp.
.venv/%.txt: pyproject.toml .venv/made
	@.venv/bin/python scripts/requirements.py $* >$@.new
	.venv/bin/python -m pip install -q --disable-pip-version-check -r $@.new
	@mv $@.new $@
