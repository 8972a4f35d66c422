"""Makes the README's picture by running cvtool on NASA's portrait of Eileen Collins (public domain)."""

import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from skimage import data

SIDE, GAP = 384, 8

with tempfile.TemporaryDirectory() as folder:
    Image.fromarray(data.astronaut()).save(Path(folder, "photo.png"))
    for command in (
        "detect -o 1.png",
        "instances -o 2.png",
        "instances --to cutouts -o 3",
        "redact --threshold 0.5 -o 4.png",
    ):
        subprocess.run(
            [sys.executable, "-m", "cvtool", *command.split(), "photo.png"], cwd=folder, check=True
        )
    results = ["1.png", "2.png", "3/photo_1_person.png", "4.png"]
    sheet = Image.new("RGB", (len(results) * (SIDE + GAP) - GAP, SIDE), "white")
    for place, name in enumerate(results):
        picture = Image.open(Path(folder, name)).convert("RGBA")
        picture.thumbnail((SIDE, SIDE))
        sheet.paste(
            picture, (place * (SIDE + GAP) + (SIDE - picture.width) // 2, SIDE - picture.height), picture
        )
sheet.save(Path(__file__).with_name("commands.jpg"), quality=88)
