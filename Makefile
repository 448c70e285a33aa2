# The usual tasks, over CMake. Each first installs the system and Python packages that it lacks.
#
#   make                          build/tazza, build/libtazza.so and build/libtazza.a
#   make demo                     classify some pictures with the small model in examples/
#   make fashion                  train that model from scratch, into build/fashion
#   make classify PHOTO=cat.jpg   classify a photo with ResNet-50
#   make test [ARGS="-k conv"]    the C and Python tests
#   make bench [ARGS=--help]      compare with ONNX Runtime and OpenVINO
#   make bench-expr               compare expressions with NumPy, numexpr and plain C
#   make bench-tflite             compare TFLite models with LiteRT
#   make bench-training           compare training steps with PyTorch
#   make bench-mindir             compare MindIR models with MindSpore
#   make bench-caffe2 ARGS=--help compare with real Caffe2
#   make gpu-fetch                build and fetch what the next one needs
#   make gpu-check [BACKEND=cuda] the GPU checks and benchmark, with no network
#   make python                   the package, to import with PYTHONPATH=build/python
#   make small MODEL=m.tflite     a static library and program with only what the model needs
#   make cross                    the libraries and the command for Arm (or, on Arm, for x86-64)
#   make test-small, make test-cross
#   make test-clients             published packages, with Tazza in the place of ONNX Runtime
#   make api                      rewrite the lists of the public API, in tests/api
#   make coverage                 the lines of src/ that the tests reach
#   make test-fuzz                a short, seeded run of each reader's fuzzing target
#   make fuzz [ARGS="900 onnx"]   libFuzzer, for so many seconds on each target or on some
#   make lint, make format, make sanitize, make sanitize-threads, make clean
#   make install [PREFIX=/usr/local] [DESTDIR=]

PREFIX ?= /usr/local
PYTHON ?= python3
JOBS ?= $(shell nproc)
ARCH ?= $(if $(filter aarch64,$(shell uname -m)),x86_64,aarch64)
BACKEND ?= cuda
SMALL ?= build-small
SMALL_CC ?= musl-gcc

VENV_PYTHON = $(CURDIR)/.venv/bin/python
WITH_TAZZA = PYTHONPATH="$(CURDIR)/build/python"
C_FILES = $(shell find include src plugins cli python tests examples -name '*.[ch]')
FORMATTED = $(C_FILES) $(wildcard cli/report/page/*.js)
CTEST = ctest --output-on-failure --no-tests=error -j $(JOBS)
PYTEST = $(WITH_TAZZA) .venv/bin/python -m pytest -q
SEEDS = TAZZA_FUZZ_SEEDS="$(CURDIR)/build/seeds"
export PYTHON ARCH
MAKEFLAGS += --no-print-directory

.PHONY: all demo classify test bench bench-caffe2 bench-expr bench-tflite python lint format sanitize install clean
.PHONY: bench-training fashion small test-small cross test-cross sanitize-threads bench-mindir
.PHONY: gpu-fetch gpu-check test-clients api coverage fuzz test-fuzz seeds
.NOTPARALLEL:

# Configures the folder $(1) with the options $(2).
configure = cmake -S . -B $(1) --log-level=WARNING $(2)
WITH_PYTHON = -DPython_EXECUTABLE="$(VENV_PYTHON)"

all: packages-build
	@$(call configure,build)
	@cmake --build build -j $(JOBS) --target tazza_command tazza_shared tazza_static

demo: all
	@examples/demo.sh

fashion: all python packages-fashion
	@$(WITH_TAZZA) PYTHON="$(VENV_PYTHON)" examples/train_fashion.sh $(ARGS)

classify: photo all .venv/examples.txt
	@PYTHON="$(VENV_PYTHON)" examples/classify.sh "$(PHOTO)"

python: packages-build .venv/types.txt
	@$(call configure,build,$(WITH_PYTHON))
	@cmake --build build -j $(JOBS) --target tazza_python

test: packages-build packages-test .venv/test.txt
	@$(call configure,build,$(WITH_PYTHON) -DTAZZA_TESTS=ON)
	@cmake --build build -j $(JOBS)
	cd build && $(CTEST)
	$(SEEDS) $(PYTEST) -o pythonpath=tests/fuzz -p record -n $(JOBS) --dist loadfile $(ARGS)

api: all python .venv/test.txt
	.venv/bin/python scripts/public_api.py build tests/api

coverage: packages-build packages-test .venv/test.txt .venv/coverage.txt
	@$(call configure,build-coverage,$(WITH_PYTHON) -DTAZZA_TESTS=ON -DCMAKE_BUILD_TYPE=Coverage \
	    -DCMAKE_C_FLAGS_COVERAGE='-O1 --coverage')
	@cmake --build build-coverage -j $(JOBS)
	JOBS=$(JOBS) scripts/coverage.sh build-coverage $(ARGS)

# ISAS, such as avx2 or neon,neondot, narrows the instruction sets; none leaves only `ref`.
# OPTIONS go to CMake.
small: model all $(if $(filter musl-gcc,$(SMALL_CC)),packages-small)
	@needs=$$(build/tazza needs $(MODEL)) && $(call configure,$(SMALL),-U 'TAZZA_*' $$needs \
	    -DTAZZA_ISAS="$(ISAS)" -DCMAKE_C_COMPILER="$(SMALL_CC)" \
	    -DCMAKE_POSITION_INDEPENDENT_CODE=OFF $(OPTIONS))
	@cmake --build $(SMALL) -j $(JOBS)
	@wc -c $(SMALL)/small

test-small: python all packages-small .venv/test.txt
	$(PYTEST) tests/builds/test_small.py $(ARGS)

test-clients: python .venv/clients.txt
	$(PYTEST) tests/python/test_clients.py $(ARGS)

CROSS = -DCMAKE_TOOLCHAIN_FILE=cmake/cross.cmake -DTAZZA_ARCH=$(ARCH) \
    -DTAZZA_FOREIGN_LIBRARIES="$(CURDIR)/build-$(ARCH)/libraries"

cross: packages-build packages-cross build-$(ARCH)/libraries
	@$(call configure,build-$(ARCH),$(CROSS) -DTAZZA_TESTS=ON)
	@cmake --build build-$(ARCH) -j $(JOBS) --target tazza_command tazza_shared tazza_static

test-cross: cross python .venv/test.txt
	@cmake --build build-$(ARCH) -j $(JOBS) --target test_kernels test_machine test_vector_math
	$(PYTEST) -n $(JOBS) tests/builds/test_cross.py $(ARGS)

build-$(ARCH)/libraries:
	scripts/foreign_libraries.sh $(ARCH) $@

bench: python .venv/bench.txt
	$(WITH_TAZZA) .venv/bin/python bench/versus.py $(ARGS)

bench-tflite: python .venv/bench.txt
	$(WITH_TAZZA) .venv/bin/python bench/tflite.py $(ARGS)

bench-mindir: python .venv/mindspore/made
	$(WITH_TAZZA) .venv/bin/python bench/mindir.py --python .venv/mindspore/bin/python $(ARGS)

# An environment of its own, since it needs NumPy 1. Its convolutions are far quicker than 2.10's.
.venv/mindspore/made: .venv/made
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q --disable-pip-version-check mindspore==2.7.0
	@touch $@

bench-expr: python .venv/bench.txt
	$(WITH_TAZZA) .venv/bin/python bench/expressions.py $(ARGS)

bench-training: python .venv/examples.txt
	$(WITH_TAZZA) .venv/bin/python bench/training.py $(ARGS)

bench-caffe2: python .venv/caffe2.txt
	$(WITH_TAZZA) .venv/bin/python bench/caffe2.py $(ARGS)

# ONNX Runtime's CUDA build cannot share an environment with its other one.
gpu-fetch: python packages-test $(if $(filter cuda%,$(BACKEND)),.venv-cuda/made,.venv/test.txt)
	@$(call configure,build,-DTAZZA_TESTS=ON)
	@cmake --build build -j $(JOBS) --target tazza_command test_gpu_kernels test_device_tensors
	@scripts/gpu_check.sh --stage

gpu-check:
	@scripts/gpu_check.sh $(BACKEND) $(ARGS)

.venv-cuda/made: pyproject.toml .venv/made
	$(PYTHON) -m venv .venv-cuda
	@.venv/bin/python scripts/requirements.py gpu-check >$@.new
	.venv-cuda/bin/python -m pip install -q --disable-pip-version-check -r $@.new
	@mv $@.new $@

lint: packages-build packages-test packages-lint .venv/lint.txt
	@$(call configure,build-lint,$(WITH_PYTHON) -DTAZZA_TESTS=ON)
	.venv/bin/python scripts/check_layers.py
	.venv/bin/ruff format --check .
	.venv/bin/ruff check .
	.venv/bin/mypy
	@echo clang-format; .venv/bin/clang-format --dry-run --Werror $(FORMATTED)
	@echo clang-tidy; echo $(filter %.c,$(C_FILES)) | \
	    xargs -n 8 -P $(JOBS) clang-tidy-14 -p build-lint --quiet

format: .venv/lint.txt
	.venv/bin/ruff format .
	@.venv/bin/clang-format -i $(FORMATTED)

SANITIZED = -DTAZZA_SANITIZE=address,undefined

sanitize: packages-build packages-test
	@$(call configure,build-asan,-DTAZZA_TESTS=ON $(SANITIZED))
	@cmake --build build-asan -j $(JOBS)
	cd build-asan && $(CTEST)

# `make test` records most of them.
seeds: python .venv/test.txt
	@test -d build/seeds/tflite || $(MAKE) test ARGS=
	$(SEEDS) $(WITH_TAZZA) .venv/bin/python tests/fuzz/seeds.py

test-fuzz: seeds packages-test
	@$(call configure,build-asan,-DTAZZA_TESTS=ON $(SANITIZED))
	@cmake --build build-asan -j $(JOBS) --target tazza_replay
	tests/fuzz/replay.sh build-asan build/seeds

fuzz: seeds packages-fuzz
	@$(call configure,build-fuzz,-DCMAKE_C_COMPILER=clang-14 -DTAZZA_FUZZ=ON $(SANITIZED))
	@cmake --build build-fuzz -j $(JOBS) --target tazza_fuzz tazza_replay
	tests/fuzz/run.sh build-fuzz build/seeds $(ARGS)

sanitize-threads: packages-build packages-test
	@$(call configure,build-tsan,-DTAZZA_TESTS=ON -DTAZZA_SANITIZE=thread)
	@cmake --build build-tsan -j $(JOBS) --target $(THREADED_TESTS)
	cd build-tsan && TSAN_OPTIONS=die_after_fork=0 $(CTEST) -R '$(subst $() ,|,$(THREADED_TESTS))'
THREADED_TESTS = test_runtime test_sharing test_threads

install: all
	DESTDIR="$(DESTDIR)" cmake --install build --prefix "$(PREFIX)"

clean:
	rm -rf build build-asan build-tsan build-lint build-small build-wheel dist
	rm -rf build-aarch64 build-x86_64 build-gpu build-coverage build-fuzz

PACKAGES = $(addprefix packages-,build test lint small cross fashion fuzz)
.PHONY: photo model $(PACKAGES)
photo:
	@test -f "$(PHOTO)" || { echo 'usage: make classify PHOTO=cat.jpg (no file "$(PHOTO)")'; exit 2; }

model:
	@test -n "$(MODEL)" || { echo 'usage: make small MODEL=model.tflite'; exit 2; }

$(PACKAGES): packages-%:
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
