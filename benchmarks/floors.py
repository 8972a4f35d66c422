"""What no tool can leave out of a job, on all cores. Usage: python -m benchmarks.floors NAME ARGUMENT..."""

import json
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from cvtool.cores import available_cores


def parse(records: str, out: str) -> None:
    """Reads JSON lines, and writes them again."""
    with open(records) as lines, open(f"{out}/records", "w") as copy:
        copy.writelines(json.dumps(json.loads(line)) + "\n" for line in lines)


def recode(folder: str, out: str = "") -> None:
    """Decodes each picture and, if there is an `out`, encodes it there as cvtool would."""
    from PIL import Image

    from cvtool.media.image import enable_heif
    from cvtool.media.image_writer import save_picture

    def one(path: Path) -> None:
        if path.suffix == ".heic":
            enable_heif()
        picture = Image.open(path)
        picture.load()
        if out:
            with open(f"{out}/{path.name}", "wb") as file:
                save_picture(file, path.suffix, picture)

    _on_all_cores(one, sorted(Path(folder).iterdir()))


def classifier(count: str, side: str) -> None:
    """Runs the default classifier's compiled network on `count` pictures that are ready for it."""
    import numpy as np

    from cvtool.backends.hardware import Hardware
    from cvtool.predict.catalogue import DEFAULT_CLASSIFIER
    from cvtool.predict.request import Request
    from cvtool.predict.tasks import classifier

    predictor, hardware = classifier(Request(DEFAULT_CLASSIFIER, size=int(side))), Hardware.choose()
    predictor.load(hardware)
    pixels = np.zeros((int(side), int(side), 3), np.uint8)
    with ThreadPoolExecutor(hardware.workers) as pool:
        list(pool.map(predictor.network, [pixels] * int(count)))


def _on_all_cores(work: Callable[[Path], None], paths: Sequence[Path]) -> None:
    """In processes, so that Python's lock holds nothing up."""
    cores = min(available_cores(), len(paths))
    shares = [
        get_context("fork").Process(target=lambda some: list(map(work, some)), args=[paths[first::cores]])
        for first in range(cores)
    ]
    for share in shares:
        share.start()
    for share in shares:
        share.join()
        assert share.exitcode == 0


if __name__ == "__main__":
    {floor.__name__: floor for floor in (parse, recode, classifier)}[sys.argv[1]](*sys.argv[2:])
    os._exit(0)  # as cvtool does, since unloading the libraries is slow
