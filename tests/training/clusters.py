"""Generated objects that touch. The benchmarks use them too."""

import numpy as np
from PIL import Image
from scipy import ndimage, spatial

from tests.training.samples import noisy, save


def disc_clusters(rng, rows=1, columns=1):
    """In each 64-pixel cell, three to six overlapping discs of one flat grey; and their ids.

    No border shows, so only a cluster's outline says where its discs meet."""
    ids = np.zeros((64 * rows, 64 * columns), np.uint16)
    y, x = np.mgrid[:64, :64]
    for row, column in np.ndindex(rows, columns):
        discs, count = [(rng.uniform(22, 42, 2), rng.uniform(6, 10))], rng.integers(3, 7)
        while len(discs) < count:
            (anchor, reach), radius = discs[rng.integers(len(discs))], rng.uniform(6, 10)
            angle = rng.uniform(0, 2 * np.pi)
            centre = anchor + rng.uniform(0.75, 0.9) * (reach + radius) * np.array(
                [np.sin(angle), np.cos(angle)]
            )
            is_clear = all(np.hypot(*(centre - other)) >= 0.75 * (radius + size) for other, size in discs)
            if is_clear and (abs(centre - 31.5) + radius < 31).all():
                discs.append((centre, radius))
        powers = np.array([(y - centre[0]) ** 2 + (x - centre[1]) ** 2 - size**2 for centre, size in discs])
        cell = np.where(powers.min(0) < 0, ids.max() + 1 + powers.argmin(0), 0)
        ids[64 * row : 64 * row + 64, 64 * column : 64 * column + 64] = cell
    return noisy(rng, np.where(ids > 0, 190, 40)), ids


def tissue(rng, side=128):
    """Cells that fill a 16-bit picture, each of its own grey, with faint walls; and their ids."""
    grid = np.mgrid[-14 : side + 14 : 14, -14 : side + 14 : 14].reshape(2, -1).T
    places = np.mgrid[:side, :side].reshape(2, -1).T
    distances, nearest = spatial.KDTree(grid + rng.uniform(0, 12, grid.shape)).query(places, 2)
    walls = np.exp(-(np.diff(distances)[:, 0] ** 2) / 2)
    greys = rng.uniform(1500, 2500, len(grid))[nearest[:, 0]] - 600 * walls
    pixels = ndimage.gaussian_filter(greys.reshape(side, side), 0.7) + rng.normal(0, 120, (side, side))
    return Image.fromarray(pixels.astype(np.uint16)), (nearest[:, 0] + 1).reshape(side, side).astype(
        np.uint16
    )


def write_set(folder, draw, train, val):
    rng = np.random.default_rng(0)
    for part, count in (("train", train), ("val", val)):
        for number in range(count):
            picture, ids = draw(rng)
            save(picture, f"{folder}/{part}/images/{number}.png")
            save(Image.fromarray(ids), f"{folder}/{part}/instances/{number}.png")
    return folder
