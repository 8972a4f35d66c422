PYTHON ?= python3
BIN := .venv/bin
BENCHMARKS ?= detect instances mvextract datasets finetune detectors colorrl video masks

.PHONY: install demo test lint bench pictures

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

test: install
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: install
	for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name || exit; done
