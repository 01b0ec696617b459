# Each target works alone on a fresh machine, and gets what it needs. CMake does the building.

BUILD := build/release
VENV := build/venv
PYTHON := $(VENV)/bin/python
WITH_CORTEN := PYTHONPATH=$(CURDIR)/$(BUILD)/python PATH="$(CURDIR)/$(BUILD)/bin:$$PATH"
CONFIGURE := cmake $(if $(CI),-DCMAKE_COMPILE_WARNING_AS_ERROR=ON) --preset
CLANG := 22
TIDY := clang-tidy-$(CLANG)
CPP_FILES = $(shell git ls-files '*.cc' '*.cpp' '*.h' '*.c')

.PHONY: build demo test bench lint format operator-list pool-test thread-test address-test cross avx512-test export-test zoo zoo-models package-test ray-test soak fuzz fuzzers clang survey bench-libraries clean tools debian-tools dev

build: tools
	$(CONFIGURE) release
	cmake --build $(BUILD) --target corten_cli

demo: build
	$(BUILD)/bin/corten run demo/digits.onnx demo/seven.png --labels demo/labels.txt --top 3

test: dev
	@tools/need pkg-config chromium || echo "Going on without them; the tests that need them fail or skip."
	ctest --test-dir $(BUILD) --output-on-failure
	$(WITH_CORTEN) $(PYTHON) -m pytest

bench: dev zoo-models
	$(BUILD)/bin/corten_bench
	$(WITH_CORTEN) $(PYTHON) bench/compare.py $(BENCH_FLAGS)
	set -e; for part in startup load_time precision decode throughput operators random_operators; do $(WITH_CORTEN) $(PYTHON) bench/$$part.py; done

# More architectures, which `make bench` then includes.
survey: build/zoo-exporters/stamp
	build/zoo-exporters/bin/python zoo/survey.py build/zoo/survey

# Libraries that import onnxruntime themselves. Two of them need PyTorch.
bench-libraries: dev $(VENV)/torch.stamp
	build/torch/bin/python -m venv --system-site-packages build/libraries
	build/libraries/bin/python -m pip install fastembed piper-tts scikit-learn 'sentence-transformers[onnx]'
	build/libraries/bin/python -m pip install --no-deps silero-vad
	$(WITH_CORTEN) build/libraries/bin/python bench/libraries.py

lint: dev
	tools/need clang-format-$(CLANG) $(TIDY)
	clang-format-$(CLANG) --dry-run --Werror $(CPP_FILES)
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	run-$(TIDY) -quiet -p $(BUILD) '^$(CURDIR)/($(BUILD)/)?(src|tests|bench|examples)/'
	$(TIDY) --quiet tests/fuzz/*.cc -- -std=c++23 -Iinclude -Isrc $$(printf -- '-isystem %s ' $(BUILD)/headers/*)

format: $(VENV)/test.stamp
	tools/need clang-format-$(CLANG)
	clang-format-$(CLANG) -i $(CPP_FILES)
	$(VENV)/bin/ruff format

# Rewrites the last section of the page from the operator table.
operator-list: build
	sed -i '/^## Supported operators/q' docs/operators.md
	{ echo; $(BUILD)/bin/corten operators | fold -sw 100 | sed 's/ $$//'; } >> docs/operators.md

CONFIGURE_FOR_CLANG := CXX=clang++-$(CLANG) CC=clang-$(CLANG) $(CONFIGURE)
clang: tools
	tools/need clang++-$(CLANG):clang-$(CLANG) /usr/lib/llvm-$(CLANG)/lib/clang/$(CLANG)/lib:libclang-rt-$(CLANG)-dev

# Each target runs for FUZZ_SECONDS, and leaves what it finds in build/fuzz.
FUZZERS := onnx_file load_and_run compiled_file machine_tree npy_file picture_file
FUZZ_SECONDS := 1200
fuzz: $(FUZZERS:%=fuzz-%)

fuzzers: dev clang
	$(CONFIGURE_FOR_CLANG) fuzz
	cmake --build build/fuzz --target $(FUZZERS:%=fuzz_%)
	$(WITH_CORTEN) $(PYTHON) tests/fuzz/seeds.py build/fuzz/corpus

fuzz-%: fuzzers
	build/fuzz/bin/fuzz_$* -max_total_time=$(FUZZ_SECONDS) -timeout=60 -artifact_prefix=build/fuzz/$*- build/fuzz/corpus/$*

# The C++ tests, built by Clang under a sanitizer.
thread-test address-test: %-test: clang build
	$(CONFIGURE_FOR_CLANG) $* -DCORTEN_HOST_COMMAND=$(CURDIR)/$(BUILD)/bin/corten
	cmake --build build/$*
	ctest --preset $*

# The part of thread-test that builds in under a minute.
pool-test: clang
	$(CONFIGURE_FOR_CLANG) thread -DCORTEN_HOST_COMMAND=$(CURDIR)/$(BUILD)/bin/corten
	cmake --build build/thread --target corten_pool_tests
	ctest --preset thread --tests-regex pool

# The C++ tests on every architecture, and on old CPUs, under qemu-user.
CROSS := aarch64 powerpc64le s390x
# Debian's stable release has no cross compilers of GCC 16, so these run with the /usr of the next.
WITH_CROSS := bwrap --dev-bind / / --bind build/debian/usr /usr --bind /usr/local /usr/local
cross: dev $(CROSS:%=cross-%)
	$(WITH_CROSS) qemu-x86_64 -cpu Nehalem $(BUILD)/bin/corten_tests --gtest_brief=1
	$(WITH_CROSS) qemu-x86_64 -cpu Haswell-v4 $(BUILD)/bin/corten_tests --gtest_brief=1
	$(WITH_CROSS) qemu-aarch64 -cpu cortex-a53 -L /usr/aarch64-linux-gnu build/aarch64/bin/corten_tests --gtest_brief=1

cross-%: build build/debian/stamp
	$(WITH_CROSS) $(CONFIGURE) $* -DCORTEN_HOST_COMMAND=$(CURDIR)/$(BUILD)/bin/corten
	$(WITH_CROSS) cmake --build build/$*
	$(WITH_CROSS) ctest --test-dir build/$* --output-on-failure

build/debian/stamp: | debian-tools
	mmdebstrap --variant=essential --aptopt=build/apt.conf \
	  --include='$(CROSS:%=g++-%-linux-gnu) bzip2 ninja-build qemu-user' \
	  --include='googletest libprotozero-dev libxxhash-dev nlohmann-json3-dev' testing $(@D)
	touch $@

# The C++ tests with AVX-512 on a machine that lacks it. Bochs 3.0 is the release that has bf16 and
# boots Linux.
avx512-test: avx512-test-intel avx512-test-amd
avx512-test-%: dev build/bochs/stamp
	tools/with-avx512 build/bochs $* $(BUILD)/bin/corten_tests --gtest_brief=1 --gtest_color=no

build/bochs/stamp: | debian-tools
	mmdebstrap --variant=essential --aptopt=build/apt.conf \
	  --include='bochs bochs-term bochsbios vgabios busybox-static cpio xorriso isolinux' \
	  --include='syslinux-common linux-image-cloud-amd64' trixie $(@D)
	touch $@

# For a Debian system of the build's own, with the machine's proxies and the like.
debian-tools:
	tools/need mmdebstrap bwrap:bubblewrap
	mkdir -p build && apt-config dump Acquire > build/apt.conf

# BERT encoders and ResNets as both of PyTorch's exporters write them.
export-test: dev $(VENV)/torch.stamp
	build/torch/bin/python tests/python/export_models.py build/exports
	$(WITH_CORTEN) $(PYTHON) -m pytest tests/python/test_exports.py

# Real models on real inputs.
zoo: dev zoo-models
	$(WITH_CORTEN) $(PYTHON) -m pytest -m zoo

zoo-models: $(VENV)/zoo.stamp build/zoo-exporters/stamp
	$(PYTHON) -m pip install --quiet --no-deps silero-vad
	build/zoo-exporters/bin/python zoo/export.py build/zoo

package-test ray-test: %-test: dev $(VENV)/%.stamp
	$(WITH_CORTEN) $(PYTHON) -m pytest -m $*

soak: dev
	$(WITH_CORTEN) $(PYTHON) -m pytest -m soak

clean:
	rm -rf build

tools:
	@tools/need c++:g++ cmake ninja:ninja-build

dev: tools $(VENV)/test.stamp
	@tools/need /usr/include/hwloc.h:libhwloc-dev || echo "Going on without hwloc, which one benchmark needs."
	$(CONFIGURE) dev
	cmake --build $(BUILD)

$(PYTHON):
	python3 -m venv $(VENV) || { tools/need python3 python3-config:python3-dev /usr/share/doc/python3-venv:python3-venv && python3 -m venv $(VENV); }
	$(PYTHON) -m pip install --quiet 'pip>=25.1'

$(foreach group,test zoo package ray,$(VENV)/$(group).stamp): $(VENV)/%.stamp: pyproject.toml | $(PYTHON)
	$(PYTHON) -m pip install --group $*
	touch $@

$(VENV)/torch.stamp: | $(PYTHON)
	micromamba create --yes --prefix build/torch --override-channels --channel conda-forge python=3.11 pip pytorch-cpu torchvision transformers
	build/torch/bin/python -m pip install onnx onnxscript
	touch $@

# Optimum needs an older transformers than the one beside PyTorch.
build/zoo-exporters/stamp: $(VENV)/torch.stamp
	build/torch/bin/python -m venv --system-site-packages $(@D)
	$(@D)/bin/python -m pip install optimum-onnx timm onnxruntime
	touch $@
