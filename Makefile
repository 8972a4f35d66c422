PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS ?= detect instances hub movies mvextract datasets finetune detectors colorrl video masks export tiles following unattended table
GPU_BENCHMARKS ?= inference training
GPU_PYTHON_VERSION ?= 3.12

.PHONY: install demo test lint bench pictures reference gpu-wheels test-gpu bench-gpu

install: .venv/installed

.venv/installed: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.14.1 torchvision==0.29.1
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# The photo is NASA's portrait of Eileen Collins, in the public domain; scikit-image ships it.
demo: install
	mkdir -p demo-output
	$(BIN)/python -c "import skimage.data, PIL.Image; PIL.Image.fromarray(skimage.data.astronaut()).save('demo-output/astronaut.png')"
	$(BIN)/cvtool detect demo-output/astronaut.png --to table
	$(BIN)/cvtool detect demo-output/astronaut.png -o demo-output/boxes.jpg --overwrite
	@echo "Open demo-output/boxes.jpg to see the boxes. Photo: NASA, public domain."

pictures: install
	$(BIN)/python docs/pictures/make.py

reference: install
	$(BIN)/python docs/make_reference.py

test: install
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: install
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done

# The GPU targets use $(PYTHON) as it is and need no network. Wheels in build/wheels add what it lacks.
gpu-wheels:
	$(PYTHON) -m pip download --quiet --no-deps --only-binary=:all: --python-version $(GPU_PYTHON_VERSION) \
		--platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 --dest build/wheels msgspec

build/gpu-site: $(wildcard build/wheels/*.whl)
	mkdir -p $@
	for wheel in $^; do $(PYTHON) -m zipfile --extract $$wheel $@ || exit; done
	touch $@

test-gpu bench-gpu: export PYTHONPATH := $(if $(PYTHONPATH),$(PYTHONPATH):)$(CURDIR)/build/gpu-site

test-gpu: build/gpu-site
	$(PYTHON) -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no GPU')"
	$(PYTHON) -m pytest -ra tests/kernels tests/gpu

bench-gpu: build/gpu-site
	status=0; for name in $(GPU_BENCHMARKS); do $(PYTHON) -m benchmarks.gpu_$$name || status=1; done; exit $$status
