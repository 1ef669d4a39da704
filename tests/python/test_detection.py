"""The edges of the detection operators, and whole detectors."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import detection_references as ref
import doppio as dp
from builder import Builder, assert_near, plan_figures, steps
from detection_examples import ANCHORS, IMAGES, boxes, near_the_map, turned
from doppio.caffe2 import workspace
from support import (
    Body,
    assert_close,
    assert_same,
    counting,
    device_option,
    floats,
    net,
    op,
    reseed,
    save_nets,
    simulated_only,
    with_gradients,
)

EXAMPLES = Path(__file__).parents[2] / "examples"


def kept_rows(device, scores, rows, **attributes):
    """Of one class's boxes."""
    scores = np.stack([np.zeros(len(scores)), scores], 1).astype(np.float32)
    results = dp.ops.BoxWithNMSLimit(
        scores, np.float32(rows), device=device, outputs=5, cls_agnostic_bbox_reg=1, **attributes
    )
    return results[4].tolist()


@pytest.mark.parametrize("soft", [0, 1])
@pytest.mark.parametrize("count", [3, 40, 1500])
def test_the_lowest_index_wins_a_tie(device, count, soft):
    rows = [10, 10, 50, 50] + floats(count, 4) / 100
    assert kept_rows(device, [0.5] * count, rows, soft_nms_enabled=soft, soft_nms_min_score_thres=0.1) == [0]


def test_the_limit_keeps_the_first_of_equal_scores(device):
    rows = [[20 * i, 0, 20 * i + 5, 5] for i in range(5)]
    assert kept_rows(device, [0.5] * 5, rows, detections_per_im=2) == [0, 1]


@pytest.mark.parametrize(("plus_one", "kept"), [(1, [0]), (0, [0, 1])])
def test_legacy_plus_one(device, plus_one, kept):
    assert kept_rows(device, [0.9, 0.8], [[0, 0, 2, 2], [1, 0, 3, 2]], nms=0.4, legacy_plus_one=plus_one) == kept


def test_a_chain_of_boxes_that_each_suppress_the_next(device):
    rows = [[i, 0, i + 4, 4] for i in range(2500)]
    kept = kept_rows(device, np.linspace(1, 0.1, 2500), rows, nms=0.5, detections_per_im=0, legacy_plus_one=0)
    assert kept == list(range(0, 2500, 2))


@pytest.mark.parametrize(("angle", "overlap"), [(0, 1), (180, 1), (90, 1 / 3), (-90, 1 / 3), (45, 0.5174)])
def test_the_overlap_of_rotated_boxes(device, angle, overlap):
    rows = [[500, 300, 40, 20, 17], [500, 300, 40, 20, 17 + angle]]
    assert kept_rows(device, [0.9, 0.8], rows, rotated=1, nms=overlap - 0.001) == [0]
    assert kept_rows(device, [0.9, 0.8], rows, rotated=1, nms=overlap + 0.001) == [0, 1]


SOFT = {
    "linear": lambda shared: np.where(shared > np.float32(0.3), 1 - shared, 1),
    "gaussian": lambda shared: np.exp(-(shared**2) / 0.5),
}


@pytest.mark.parametrize(
    ("method", "rows", "limit"),
    [("", 2600, 0), ("", 2600, 700), ("", 90, 25), ("linear", 400, 0), ("gaussian", 90, 25)],
)
def test_a_batch_is_like_its_images_one_by_one(device, method, rows, limit):
    splits = np.int32([rows - 30, 0, 30])
    scores, given = np.round(floats(rows, 3) + 0.8, 2), boxes(3 * rows, extent=400).reshape(rows, 12)
    soft = {"soft_nms_enabled": 1, "soft_nms_method": method} if method else {}
    results = dp.ops.BoxWithNMSLimit(scores, given, splits, device=device, outputs=6, detections_per_im=limit, **soft)
    images = [
        ref.detect(scores[part], given[part], detections_per_im=limit, weigh=SOFT.get(method))
        for part in (slice(-30), slice(-30, None))
    ]
    for index, column in [(0, 0), (1, 1), (2, 2), (4, 3)]:
        assert_close(results[index], np.concatenate([image[column] for image in images]))
    counts = [np.bincount(image[2], minlength=3) for image in images]
    assert_same(results[5], np.int32([counts[0], [0, 0, 0], counts[1]]))
    assert_same(results[3], np.float32(results[5].numpy().sum(1)))


@pytest.mark.parametrize(("splits", "message"), [([3, 3], "add up to 6"), ([6, -1], "length -1")])
def test_splits_that_do_not_fit(device, splits, message):
    with pytest.raises(dp.Error, match=message):
        dp.ops.BoxWithNMSLimit(floats(5, 2), boxes(10).reshape(5, 8), np.float32(splits), device=device)


@pytest.mark.parametrize(("before", "after"), [(0, 0), (-1, -1), (1500, 200), (100, 0)])
def test_proposals_of_large_maps(device, before, after):
    size = (12, 40) if before <= 0 else (60, 70)
    inputs = [np.round(floats(2, 3, *size), 2), floats(2, 12, *size) / 4, IMAGES * np.float32([10, 8, 1]), ANCHORS]
    limits = {"pre_nms_topN": before, "post_nms_topN": after}
    for got, want in zip(
        dp.ops.GenerateProposals(*inputs, device=device, **limits), ref.propose(*inputs, **limits), strict=True
    ):
        assert_close(got, want, 1e-3)


def test_proposals_that_are_not_numbers_are_dropped(device):
    deltas = np.full((2, 12, 2, 2), np.nan, np.float32)
    rows, scores = dp.ops.GenerateProposals(floats(2, 3, 2, 2), deltas, IMAGES, ANCHORS, device=device)
    assert (rows.shape, scores.shape) == ((0, 5), (0,))


@pytest.mark.parametrize(("threshold", "box"), [(5, [14.75, 20, 30.5, 10, 3]), (1, [10, 20, 40, 10, 3])])
def test_a_slightly_turned_box_is_clipped(device, threshold, box):
    given, deltas = np.float32([[10, 20, 40, 10, 3]]), np.zeros((1, 5), np.float32)
    assert_close(
        dp.ops.BBoxTransform(given, deltas, IMAGES[:1], device=device, rotated=1, clip_angle_thresh=threshold), [box]
    )
    inputs = [floats(1, 1, 1, 1), deltas.reshape(1, 5, 1, 1), IMAGES[:1], given]
    assert_close(
        dp.ops.GenerateProposals(*inputs, device=device, min_size=1, clip_angle_thresh=threshold)[0], [[0, *box]]
    )


@pytest.mark.parametrize(("aligned", "start"), [(1, [0, 1, 2, 3]), (0, [2.5, 3.5, 4.5, 5])])
def test_where_roi_align_samples(device, aligned, start):
    maps, region = counting(1, 1, 4, 4, dtype=np.float32), np.float32([[0, 0, 0, 4, 4]])
    assert_close(
        dp.ops.RoIAlign(maps, region, device=device, pooled_h=4, pooled_w=4, sampling_ratio=1, aligned=aligned)[
            0, 0, 0
        ],
        start,
    )


@pytest.mark.parametrize("aligned", [0, 1])
@pytest.mark.parametrize("samples", [0, 2])
def test_a_region_with_no_area_is_finite(device, aligned, samples):
    for operator, row in [(dp.ops.RoIAlign, [0, 2, 2, 2, 2]), (dp.ops.RoIAlignRotated, [0, 2, 2, 0, 0, 30])]:
        assert np.isfinite(
            operator(
                floats(1, 2, 4, 4), np.float32([row]), device=device, aligned=aligned, sampling_ratio=samples
            ).numpy()
        ).all()


POOLING = [("RoIAlign", []), ("RoIAlignRotated", [20]), ("RoIPool", []), ("PSRoIPool", [])]


@pytest.mark.parametrize(("name", "angle"), POOLING)
@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([2, 0, 0, 3, 3], "index 2 is out of range"),
        ([-1, 0, 0, 3, 3], "index -1 is out of range"),
        ([np.nan, 0, 0, 3, 3], "out of range"),
        ([0, np.nan, 0, 3, 3], "region 1 is"),
        ([0, 0, 0, 3, np.inf], "region 1 is"),
    ],
)
def test_bad_regions_are_refused(device, name, angle, row, message):
    with pytest.raises(dp.Error, match=message):
        getattr(dp.ops, name)(floats(2, 1, 4, 4), np.float32([[0, 0, 0, 3, 3, *angle], row + angle]), device=device)


@pytest.mark.parametrize("row", [[0, 3, 3, 1, 1], [0, 0, 0, 1e30, 1e30]])
def test_inverted_and_enormous_aligned_regions_are_refused(device, row):
    with pytest.raises(dp.Error, match="region 0 is inverted, not finite, or far larger"):
        dp.ops.RoIAlign(floats(1, 1, 4, 4), np.float32([row]), device=device, aligned=1)


@pytest.mark.parametrize(
    ("name", "attributes"),
    [
        ("RoIAlign", {"pooled_h": 3, "pooled_w": 2, "aligned": 1}),
        ("RoIAlignRotated", {"pooled_h": 2, "pooled_w": 3, "sampling_ratio": 2}),
        ("RoIPool", {"pooled_h": 2, "pooled_w": 2}),
        ("PSRoIPool", {"group_size": 2, "output_dim": 3}),
    ],
)
def test_a_gradient_is_the_adjoint_of_its_pooling(device, name, attributes):
    """Each result is a sum of pixels times weights, so <dY, Y> = <dX, X>, and so for each channel of each image."""
    rows = turned(near_the_map(8)) if "Rotated" in name else near_the_map(8)
    forward = op(name, "x rows", "y" if "Align" in name else "y indices", spatial_scale=0.25, **attributes)
    both, gradients = with_gradients(net(forward, option=device_option(device)), {"y": "dy"})
    x = floats(2, 12, 9, 12)
    dy = floats(*getattr(dp.ops, name)(x, rows, **attributes).shape)
    workspace.ResetWorkspace()
    for blob, array in {"x": x, "rows": rows, "dy": dy}.items():
        workspace.FeedBlob(blob, array)
    workspace.RunNetOnce(both)
    by_region = (workspace.FetchBlob("y") * dy).sum((2, 3))
    by_image = (workspace.FetchBlob(gradients["x"]) * x).reshape(2, dy.shape[1], -1).sum(2)
    assert_close(by_image, by_region.reshape(2, 4, -1).sum(1), 1e-4)


def detector(detections=12, combined=False):
    """A small Mask R-CNN on two levels. A black image has no detections."""
    b = Builder()
    reseed(1)  # not every draw of weights detects something
    fine = b.add("Relu", b.add("Conv", "data", floats(16, 3, 8, 8) / 8, kernel=8, stride=8))
    coarse = b.add("MaxPool", fine, kernel=2, stride=2)
    fine = b.add(
        "Add",
        b.add("Conv", fine, floats(16, 16, 1, 1) / 4),
        b.add("ResizeNearest", coarse, height_scale=2.0, width_scale=2.0),
    )
    maps = [(fine, 1 / 8), (coarse, 1 / 16)]
    proposed = [
        b.add(
            "GenerateProposals",
            b.conv(level, 16, 3),
            b.add("Mul", b.conv(level, 16, 12), np.float32([0.2])),
            "im_info",
            ANCHORS,
            outputs=2,
            spatial_scale=scale,
            post_nms_topN=40,
            min_size=2.0,
        )
        for level, scale in maps
    ]
    levels = [blob for kind in zip(*proposed, strict=True) for blob in kind]
    collecting = {"rpn_min_level": 3, "rpn_max_level": 4, "rpn_post_nms_topN": 70}
    pyramid = {"roi_min_level": 3, "roi_max_level": 4, "roi_canonical_scale": 50}

    def pooled(*distributed):
        parts = [
            b.add("RoIAlign", level, rows, spatial_scale=scale, pooled_h=2, pooled_w=2)
            for (level, scale), rows in zip(maps, distributed, strict=False)
        ]
        return b.add("BatchPermutation", b.add("Concat", *parts, outputs=2, axis=0)[0], distributed[-1])

    if combined:
        rows, *distributed = b.add("CollectAndDistributeFpnRpnProposals", *levels, outputs=4, **collecting, **pyramid)
    else:
        rows = b.add("CollectRpnProposals", *levels, **collecting)
        distributed = b.add("DistributeFpnProposals", rows, outputs=3, **pyramid)
    features = pooled(*distributed)
    scores = b.add("Softmax", b.add("FC", features, floats(3, 64), np.float32([4, 0, 0])))
    moved = b.add(
        "BBoxTransform", rows, b.add("FC", features, floats(12, 64) / 99, floats(12) / 9), "im_info", outputs=2
    )
    found = b.add("BoxWithNMSLimit", scores, *moved, outputs=3, detections_per_im=detections)
    masks = b.add(
        "ConvTranspose",
        b.conv(pooled(*b.add("DistributeFpnProposals", found[1], outputs=3, **pyramid)), 16, 8, 3),
        floats(8, 3, 2, 2),
        stride=2,
    )
    for name, blob in zip(["score_nms", "bbox_nms", "class_nms"], found, strict=True):
        b.operators.append(op("AliasWithName", blob, name, name=name))
    b.operators.append(op("Sigmoid", masks, "mask_fcn_probs"))
    return b, rows


OUTPUTS = ["score_nms", "bbox_nms", "class_nms", "mask_fcn_probs"]
PICTURE = {
    "data": np.float32(np.random.default_rng(0).uniform(-2, 2, (1, 3, 96, 128))),
    "im_info": np.float32([[96, 128, 1]]),
}


@pytest.mark.parametrize("combined", [False, True])
@pytest.mark.parametrize("detections", [3, 500, 0])
def test_a_detector_is_like_its_plain_form(device, detections, combined):
    b, rows = detector(detections, combined)
    plain, model = b.load([*OUTPUTS, rows], optimize=False), b.load([*OUTPUTS, rows], device=device, strict=True)
    assert steps(model).count("PyramidRoIAlign") + steps(model).count("PaddedPyramidRoIAlign") == 2
    for gain in [1, 0, 1, 0.5]:
        inputs = PICTURE | {"data": PICTURE["data"] * gain}
        expected = plain.run(inputs)
        assert (expected["mask_fcn_probs"].shape[0] > 0) == (gain > 0)
        for name, result in model.run(inputs).items():
            assert result.dtype == "float32"
            assert_close(result, expected[name], 1e-3)


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_gpu_runs_a_whole_detector_before_it_reads_a_count(precision):
    model = detector()[0].load(OUTPUTS, device="cuda", precision=precision)
    for _ in range(2):
        model.run(PICTURE)
    assert steps(model)[-4:] == ["Trim"] * 4
    assert len(set(re.findall(r"Trim\((\S+),", model.explain()))) == 1
    figures = plan_figures(model)
    assert figures["replayed"] >= figures["tasks"] - 10


@simulated_only
@pytest.mark.parametrize("in_if", [False, True])
def test_a_detector_waits_for_the_gpu_at_most_twice(in_if):
    b = detector()[0]
    if in_if:
        head = [op("RoIAlign", "data bbox_nms", "pooled"), op("Sigmoid", "pooled", "mask_fcn_probs")]
        b.operators[-1:] = [
            op("IsEmpty", "bbox_nms", "none"),
            op("If", "none", "", then_net=Body(), else_net=Body(*head)),
        ]
    model = b.load(OUTPUTS, device="cuda")
    for _ in range(3):
        before = dp._core.simulated_waits()
        results = model.run(PICTURE)
    assert dp._core.simulated_waits() - before == 1 + in_if
    assert results["mask_fcn_probs"].shape[0] > 0


def run_example(name, *arguments):
    sys.argv = [name, *map(str, arguments)]
    runpy.run_path(str(EXAMPLES / name), run_name="__main__")


@pytest.fixture
def picture(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", [])
    Image.fromarray(np.uint8(floats(48, 64, 3) * 4 + 128)).save(tmp_path / "in.png")
    return tmp_path / "in.png"


def test_the_detection_example(tmp_path, picture, device, capsys):
    b = detector()[0]
    files = save_nets(tmp_path, net(*b.operators, outputs=" ".join(OUTPUTS)), net(*b.fills))
    options = ["--size", 96, "--threshold", 0, "--mean", 128, 128, 128]
    run_example("detect.py", *files, picture, tmp_path / "out.png", "--device", device, *options)
    assert re.fullmatch(r"(class [12]: [01]\.\d\d at \[\d+, \d+, \d+, \d+\]\n){1,12}", capsys.readouterr().out)
    before, after = (np.asarray(Image.open(path)) for path in (picture, tmp_path / "out.png"))
    assert after.shape == before.shape
    assert (after != before).any()


def test_the_descriptor_example(tmp_path, picture, device, capsys):
    b = Builder()
    features = b.add("Relu", b.add("Conv", "data", floats(32, 3, 8, 8), kernel=8, stride=8))
    files = save_nets(tmp_path, net(*b.operators), net(*b.fills))
    Image.open(picture).rotate(90).save(tmp_path / "other.png")
    run_example(
        "rmac.py", *files, features, tmp_path / "out.npy", picture, tmp_path / "other.png", picture, "--device", device
    )
    descriptors = np.load(tmp_path / "out.npy")
    assert_near(np.linalg.norm(descriptors, axis=1), np.ones(3))
    assert descriptors[0] @ descriptors[2] > descriptors[0] @ descriptors[1]
    assert capsys.readouterr().out.splitlines()[0].endswith("in.png (1.000)")
