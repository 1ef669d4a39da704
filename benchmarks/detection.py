"""The detection operators and whole detectors: beside Caffe2 on the CPU, or beside torchvision on a GPU."""

import argparse
import struct
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import doppio as dp
from caffe2_peer import Caffe2
from operator_cases import Case
from saved_net import SavedNet
from timing import Work, completed, geometric_mean, race, report

RNG = np.random.default_rng()
IMAGE = np.array([[800, 1216, 1]], np.float32)


def floats(*shape: int) -> Any:
    return RNG.standard_normal(shape, dtype=np.float32)


def boxes(count: int) -> Any:
    """Sides from 16 to 400 pixels, evenly in their logarithm, inside the image."""
    sizes = np.exp(RNG.uniform(np.log(16), np.log(400), (count, 2)))
    corners = RNG.random((count, 2)) * ([1216, 800] - sizes)
    return np.hstack([corners, corners + sizes]).astype(np.float32)


def regions(count: int) -> Any:
    return np.pad(boxes(count), [(0, 0), (1, 0)])


def cases() -> dict[str, Case]:
    weights = np.exp(2 * floats(1000, 81))
    scores = weights / weights.sum(1, keepdims=True)
    by_class = np.tile(boxes(1000), 81) + floats(1000, 324)
    anchors = np.array([[-22, -10, 25, 13], [-14, -14, 17, 17], [-10, -22, 13, 25]], np.float32)
    rpn = [floats(1, 3, 200, 304), floats(1, 12, 200, 304) / 5, IMAGE, anchors]
    turned = np.hstack([regions(200)[:, :3], np.abs(floats(200, 2)) * 100, floats(200, 1) * 45])
    bins = {"pooled_h": 7, "pooled_w": 7}
    plain = {"legacy_plus_one": 0, "nms": 0.5}
    levels = [*(regions(1000) for _ in range(5)), *floats(5, 1000)]
    every = [
        Case("BoxWithNMSLimit", "BoxWithNMSLimit, 1000 x 81", [scores, by_class], plain, 3),
        Case(
            "BoxWithNMSLimit", "soft BoxWithNMSLimit, 1000 x 81", [scores, by_class], plain | {"soft_nms_enabled": 1}, 3
        ),
        Case(
            "BoxWithNMSLimit",
            "NMS of 6,000 boxes",
            [RNG.random((6000, 2), np.float32), np.tile(boxes(6000), 2)],
            plain | {"score_thresh": 0.0, "detections_per_im": 0},
            3,
        ),
        Case(
            "RoIAlign",
            "RoIAlign, 1,000 to 256 x 7 x 7",
            [floats(1, 256, 200, 304), regions(1000)],
            bins | {"spatial_scale": 0.25, "sampling_ratio": 2, "aligned": 1},
        ),
        Case(
            "RoIAlign",
            "RoIAlign, 200 to 1024 x 14 x 14",
            [floats(1, 1024, 50, 76), regions(200)],
            {"pooled_h": 14, "pooled_w": 14, "spatial_scale": 0.0625},
        ),
        Case(
            "RoIAlignRotated",
            "RoIAlignRotated, 200 to 256 x 7 x 7",
            [floats(1, 256, 100, 152), turned],
            bins | {"spatial_scale": 0.125, "sampling_ratio": 2},
        ),
        Case(
            "RoIPool",
            "RoIPool, 300 to 512 x 7 x 7",
            [floats(1, 512, 50, 76), regions(300)],
            bins | {"spatial_scale": 0.0625, "is_test": 1},
        ),
        Case(
            "GenerateProposals",
            "GenerateProposals, 3 x 200 x 304",
            rpn,
            {"spatial_scale": 0.25, "post_nms_topN": 1000, "min_size": 0.0},
            2,
        ),
        Case("BBoxTransform", "BBoxTransform, 1000 x 81", [regions(1000), floats(1000, 324) / 5, IMAGE], {}),
        Case(
            "CollectAndDistributeFpnRpnProposals",
            "CollectAndDistribute, 5 x 1000",
            levels,
            {"rpn_post_nms_topN": 1000},
            6,
        ),
        Case(
            "HeatmapMaxKeypoint",
            "HeatmapMaxKeypoint, 20 x 17 x 56 x 56",
            [floats(20, 17, 56, 56), boxes(20)],
            {"should_output_softmax": 1},
        ),
        Case(
            "ResizeNearest",
            "ResizeNearest, 256 x 100 x 152",
            [floats(1, 256, 100, 152)],
            {"height_scale": 2.0, "width_scale": 2.0},
        ),
        Case(
            "ConvTranspose",
            "ConvTranspose, 20 x 256 x 14 x 14",
            [floats(20, 256, 14, 14), floats(256, 256, 2, 2), floats(256)],
            {"kernel": 2, "stride": 2},
        ),
    ]
    return {case.label: case for case in every}


def call(case: Case, inputs: Any) -> Work:
    return partial(getattr(dp.ops, case.operator), *inputs, outputs=case.outputs, **case.attributes)


def against_caffe2(folders: list[Path], python: str) -> None:
    with Caffe2(python) as caffe2:
        ratios = [
            report(label, race({"doppio": call(case, case.inputs), "Caffe2": caffe2.operator(case)}, 0.5, rest=0.02))
            for label, case in cases().items()
        ]
        print(f"operators: {geometric_mean(ratios):.2f}x")
        ratios = []
        for net in map(SavedNet, folders):
            inputs = dict(np.load(net.folder / "inputs.npz"))
            peer = caffe2.net(net.serialized("init"), net.serialized("predict"), inputs)
            ratios.append(
                report(net.folder.name, race({"doppio": partial(net.load().run, inputs), "Caffe2": peer}, 3, rest=0.1))
            )
        print(f"detectors: {geometric_mean(ratios):.2f}x")


def operators_against_torchvision() -> None:
    import torch
    from torchvision import ops

    def detect(scores: Any, by_class: Any) -> Any:
        rows, labels = torch.where(scores[:, 1:] > 0.05)
        found, chosen = scores[rows, labels + 1], by_class.view(len(scores), -1, 4)[rows, labels + 1]
        kept = ops.batched_nms(chosen, found, labels, 0.5)[:100]
        return found[kept], chosen[kept], labels[kept]

    def align(maps: Any, rows: Any) -> Any:
        return ops.roi_align(maps, rows, 7, 0.25, 2, aligned=True)

    def compare(label: str, case: Case, ours: list[Any], peer: Work) -> None:
        report(label, race(completed({"doppio": call(case, dp.to(ours, "cuda")), "torchvision": peer}, dp.synchronize)))

    limit, _, nms, pool = list(cases().values())[:4]
    by_class, (scores, both), aligning = (
        [torch.from_numpy(x).cuda() for x in case.inputs] for case in (limit, nms, pool)
    )
    compare(limit.label, limit, limit.inputs, partial(detect, *by_class))
    compare(nms.label, nms, nms.inputs, partial(ops.nms, both[:, 4:].contiguous(), scores[:, 1].contiguous(), 0.5))
    compare(pool.label, pool, pool.inputs, partial(align, *aligning))
    # Each side gets the layout that it prefers, as it would from its backbone.
    channels_last = aligning[0].contiguous(memory_format=torch.channels_last)
    compare("the same, from a channels-last map", pool, [channels_last, aligning[1]], partial(align, *aligning))


def mask_rcnn_against_torchvision(net: SavedNet) -> None:
    import torch
    import torchvision

    torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = True
    # With untrained weights, a threshold of 0 is what gives both sides their full 100 detections.
    threshold = b"score_thresh\x15"
    with tempfile.NamedTemporaryFile() as predict:
        predict.write(net.serialized("predict").replace(threshold + struct.pack("<f", 0.05), threshold + bytes(4)))
        predict.flush()
        model = dp.load(predict.name, net.folder / "init_net.pb", "cuda", "tf32", strict=True)
    inputs = dp.to({"data": RNG.random((1, 3, 800, 1216), np.float32) * 255, "im_info": IMAGE}, "cuda")
    peer = torchvision.models.detection.maskrcnn_resnet50_fpn(
        weights_backbone=None, num_classes=81, box_score_thresh=0.0
    )
    peer = peer.eval().to("cuda", memory_format=torch.channels_last)
    peer.transform.postprocess = lambda result, *_: result
    image = [torch.rand(3, 800, 1216, device="cuda")]
    with torch.inference_mode():
        counts = model.run(inputs)["score_nms"].shape[0], len(peer(image)[0]["scores"])
        times = race(
            completed({"doppio": partial(model.run, inputs), "torchvision": partial(peer, image)}, dp.synchronize), 0.6
        )
    report(f"Mask R-CNN, tf32, {counts[0]} and {counts[1]} detections", times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path, help="saved detectors; for the GPU, Mask R-CNN R50-FPN")
    parser.add_argument("--caffe2", metavar="PYTHON", help="an interpreter with Caffe2; without it the GPU is timed")
    options = parser.parse_args()
    if options.caffe2:
        against_caffe2(options.folders, options.caffe2)
    else:
        operators_against_torchvision()
        mask_rcnn_against_torchvision(SavedNet(options.folders[0]))


if __name__ == "__main__":
    main()
