"""The Hungarian method by shortest augmenting paths (Crouse 2016), one program to a layer and image.

Costs are computed when needed, and all else is a vector over the queries that stays in registers. So there is
no cost matrix, and no thread reads memory that another one writes.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor


def match(chances: Tensor, boxes: Tensor, labels: Tensor, true: Tensor, weights: tuple[int, int]) -> Tensor:
    layers, images, queries, classes = chances.shape
    matches = labels.new_zeros(layers, *labels.shape)
    if matches.numel():
        block = max(32, triton.next_power_of_2(queries))
        tensors = (each.contiguous() for each in (chances, boxes.float(), labels, true.float(), matches))
        with torch.cuda.device_of(chances):
            _match[layers, images](
                *tensors,
                images,
                queries,
                classes,
                labels.shape[1],
                *weights,
                BLOCK=block,
                num_warps=min(16, max(1, block // 128)),
            )
    return matches


@triton.jit
def _along(centres: tl.tensor, sizes: tl.tensor, true: tl.tensor) -> tuple[tl.tensor, ...]:
    """On one axis: the L1 distance, the true box's length, and the lengths of the overlap and the hull."""
    centre, size = tl.load(true), tl.load(true + 2)
    starts, stops = centres - sizes * 0.5, centres + sizes * 0.5
    start, stop = centre - size * 0.5, centre + size * 0.5
    overlap = tl.maximum(tl.minimum(stops, stop) - tl.maximum(starts, start), 0.0)
    hull = tl.maximum(stops, stop) - tl.minimum(starts, start)
    return tl.abs(centres - centre) + tl.abs(sizes - size), size, overlap, hull


@triton.jit(do_not_specialize=["images", "queries", "classes", "objects"])
def _match(
    chances: tl.tensor,
    boxes: tl.tensor,
    labels: tl.tensor,
    true_boxes: tl.tensor,
    matches: tl.tensor,
    images: tl.tensor,
    queries: tl.tensor,
    classes: tl.tensor,
    objects: tl.tensor,
    L1_WEIGHT: tl.constexpr,
    GIOU_WEIGHT: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    image = tl.program_id(1).to(tl.int64)
    problem = tl.program_id(0).to(tl.int64) * images + image
    lanes = tl.arange(0, BLOCK)
    is_query = lanes < queries
    places = problem * queries + lanes
    x = tl.load(boxes + 4 * places, is_query, 0.0)
    y = tl.load(boxes + 4 * places + 1, is_query, 0.0)
    width = tl.load(boxes + 4 * places + 2, is_query, 0.0)
    height = tl.load(boxes + 4 * places + 3, is_query, 0.0)
    first = image * objects
    count = tl.sum((tl.load(labels + first + lanes, is_query & (lanes < objects), -1) >= 0).to(tl.int32), 0)

    # For each query: its object or -1, its own dual variable, and that of its object.
    owners = tl.full([BLOCK], -1, tl.int32)
    duals = tl.full([BLOCK], 0, tl.float64)
    owner_duals = tl.full([BLOCK], 0, tl.float64)
    newcomer = tl.full([], 0, tl.int32)
    while newcomer < count:
        # Dijkstra's search for a free query. Each round closes one, as all costs are finite.
        distances = tl.full([BLOCK], float("inf"), tl.float64)
        sources = tl.full([BLOCK], -1, tl.int32)
        is_open = is_query
        row = newcomer
        query = tl.full([], -1, tl.int32)
        nearest = tl.full([], 0, tl.float64)
        while row >= 0:
            across, true_width, shared_x, hull_x = _along(x, width, true_boxes + 4 * (first + row))
            down, true_height, shared_y, hull_y = _along(y, height, true_boxes + 4 * (first + row) + 1)
            shared = shared_x * shared_y
            union = tl.maximum(width * height + true_width * true_height - shared, 1e-12)
            giou = shared / union + union / tl.maximum(hull_x * hull_y, 1e-12) - 1.0
            chance = tl.load(chances + places * classes + tl.load(labels + first + row), is_query, 0.0)
            costs = (across + down) * L1_WEIGHT - giou * GIOU_WEIGHT - chance
            costs = tl.where(tl.abs(costs) < 1e30, costs, 0.0)  # which NaN is not

            reached = nearest - tl.sum(tl.where(lanes == query, owner_duals, 0.0), 0)
            through = reached + costs.to(tl.float64) - duals
            is_shorter = is_open & (through < distances)
            distances = tl.where(is_shorter, through, distances)
            sources = tl.where(is_shorter, query, sources)
            nearest = tl.min(tl.where(is_open, distances, float("inf")), 0)
            # One minimum finds the query and its owner, and prefers a free query among equals.
            keys = (owners + 1).to(tl.int64) * BLOCK + lanes
            key = tl.min(tl.where(is_open & (distances == nearest), keys, BLOCK * BLOCK * 2), 0)
            query = (key % BLOCK).to(tl.int32)
            row = (key // BLOCK).to(tl.int32) - 1
            is_open = is_open & (lanes != query)

        slack = tl.where(is_query & ~is_open, nearest - distances, 0.0)
        duals -= slack
        owner_duals += slack
        while query >= 0:  # back along the path, each query takes over the object of the one before
            is_here = lanes == query
            query = tl.sum(tl.where(is_here, sources, 0), 0)
            owner = tl.sum(tl.where(lanes == query, owners, 0), 0)
            dual = tl.sum(tl.where(lanes == query, owner_duals, 0.0), 0)
            owners = tl.where(is_here, tl.where(query < 0, newcomer, owner), owners)
            owner_duals = tl.where(is_here, tl.where(query < 0, nearest, dual), owner_duals)
        newcomer += 1
    tl.store(matches + problem * objects + owners, lanes.to(tl.int64), owners >= 0)
