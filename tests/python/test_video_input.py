"""What VideoInput and dp.video.clips make of decoded frames."""

import itertools
import os

import numpy as np
import pytest
from PIL import Image

import doppio as dp
from stored import numbered, record
from support import assert_close, assert_same, net, op, save_nets
from videos import UNCHANGED, clips_of, counter, encode, frames_of, numbers, reader, smooth

EXACT = "-c:v png"
WHOLE = UNCHANGED | {"crop_height": 48, "crop_width": 64}
GREY = np.array([0.299, 0.587, 0.114])


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    """Video i shows the numbers from 40 i on."""
    folder = tmp_path_factory.mktemp("counted")
    return [encode(folder / f"é {i}.mp4", counter(range(40 * i, 40 * i + 30))) for i in range(5)]


@pytest.fixture(scope="module")
def colourful(tmp_path_factory):
    frames = np.uint8(smooth(8, 144, 192, speed=3)[:8, ::3, ::3])
    return encode(tmp_path_factory.mktemp("colourful") / "a.mkv", frames, EXACT), frames.astype(np.float32)


def records(paths, *more):
    return [record(os.fsencode(path), np.int32([i, 6]), *more) for i, path in enumerate(paths)]


def test_all_the_outputs(tmp_path, counted, device):
    source = reader(tmp_path, *records(counted[:2], np.int32([7]), np.int64([1 << 40])))
    wanted = {"get_video_id": 1, "get_start_frame": 1, "do_multi_label": 1, "num_of_class": 7, "decode_type": 2}
    clips, labels, ids, starts = dp.ops.VideoInput(
        source, batch_size=3, length_rgb=2, use_local_file=1, device=device, **wanted, **WHOLE
    )
    assert {part.device for part in (clips, labels, ids, starts)} == {device}
    assert numbers(clips.numpy()) == [[7, 8], [47, 48], [7, 8]]
    assert_same(labels.numpy(), np.eye(7, dtype=np.int32)[[0, 1, 0]] + np.int32(np.arange(7) == 6))
    assert (ids.tolist(), starts.dtype, starts.tolist()) == ([1 << 40] * 3, "int32", [7] * 3)


def test_where_clips_start(counted):
    assert numbers(clips_of(counted[0], [], 2, decode_type=1, clip_per_video=4)) == [
        [0, 1],
        [9, 10],
        [18, 19],
        [28, 29],
    ]
    drawn = dp.video.clips(counted[:1] * 200, frames=14, random_sampling_rate=2, batch_size=200, seed=0, **WHOLE)
    seen = {(clip[0], clip[1] - clip[0]) for clip in numbers(next(iter(drawn)).clips)}
    assert seen == {(start, 1) for start in range(17)} | {(start, 2) for start in range(4)}


def resized(frames, height, width):
    for axis, size in [(1, height), (2, width)]:
        places = (np.arange(size) + 0.5) * frames.shape[axis] / size - 0.5
        frames = np.apply_along_axis(lambda row, at=places: np.interp(at, np.arange(len(row)), row), axis, frames)
    return frames


@pytest.mark.parametrize(
    ("size", "attributes", "scaled"),
    [
        ((20, 20), {"video_res_type": 0, "scale_h": 21, "scale_w": 90}, (21, 90)),
        ((20, 20), {"video_res_type": 1, "short_edge": 25}, (25, 34)),
        ((20, 20), {"video_res_type": 1, "height_min": 20, "width_min": 50}, (38, 50)),
        ((20, 20), {"video_res_type": 1, "jitter_scales": [30]}, (30, 40)),
        ((21, 21), {}, (48, 64)),
        ((60, 30), {}, (60, 80)),
    ],
)
def test_scaling_and_the_centre_crop(colourful, size, attributes, scaled):
    path, frames = colourful
    top, left = (np.array(scaled) - size) // 2
    expected = resized(frames[:2], *scaled)[:, top : top + size[0], left : left + size[1]]
    np.testing.assert_allclose(frames_of(path, length=2, size=size, **attributes), expected, atol=0.51)


def test_several_crops(colourful):
    path, frames = colourful
    seven = [
        frames[0, y : y + 40, x : x + 40] for y, x in [(0, 0), (0, 12), (0, 24), (4, 12), (8, 0), (8, 12), (8, 24)]
    ]
    crops = clips_of(path, [0, 1], size=(40, 40), multi_crop=1, color_jitter=1, random_crop=1)[:, :, 0].transpose(
        0, 2, 3, 1
    )
    assert_same(crops[:14], np.stack(seven + [crop[:, ::-1] for crop in seven]))
    assert_same(crops[14], frames[1, :40, :40])
    along = clips_of(path, size=(40, 40), crop_per_clip=3)[:, :, 0].transpose(0, 2, 3, 1)
    assert_same(along, np.stack([frames[0, 4:44, x : x + 40] for x in (0, 12, 24)]))


def test_a_random_crop_serves_the_whole_clip(colourful):
    path, frames = colourful
    crops = clips_of(path, [0] * 150, 2, (47, 62), random_crop=1, random_mirror=1, random_seed=1).transpose(
        0, 2, 3, 4, 1
    )
    choices = itertools.product(range(2), range(3), (1, -1))
    assert {crop.tobytes() for crop in crops} == {
        frames[:2, y : y + 47, x : x + 62][:, :, ::step].tobytes() for y, x, step in choices
    }


def test_normalisation(colourful, device):
    path, frames = colourful
    default = frames_of(path, mean_rgb=None, std_rgb=None, device=device)
    assert_close(default, (frames[:1] - [110.201, 100.64, 95.9966]) / [58.1489, 56.4701, 55.3324])
    assert_close(frames_of(path, mean_rgb=9.0, std_rgb_per_channel=[2.0, 4.0, 8.0]), (frames[:1] - 9) / [2, 4, 8])


@pytest.mark.parametrize("kind", ["saturation", "brightness", "contrast"])
def test_colour_jitter(colourful, kind):
    path, frames = colourful
    amounts = {"img_saturation": 0.0, "img_brightness": 0.0, "img_contrast": 0.0, f"img_{kind}": 0.5}
    clips = clips_of(path, [0] * 40, 2, color_jitter=1, random_seed=0, **amounts).transpose(0, 2, 3, 4, 1)
    grey = (frames[:2] @ GREY)[..., None]
    toward = {"saturation": grey, "brightness": 0, "contrast": grey.mean()}[kind]
    away = frames[:2] - toward
    factors = np.array([np.vdot(clip - toward, away) / np.vdot(away, away) for clip in clips])
    assert_close(clips, factors.reshape(-1, 1, 1, 1, 1) * away + toward, 1e-3)
    assert 0.5 <= factors.min() < 0.7 < 1.3 < factors.max() <= 1.5


def test_lighting(colourful):
    path, frames = colourful
    shifts = clips_of(path, [0] * 400, color_lighting=1, random_seed=0)[:, :, 0].transpose(0, 2, 3, 1) - frames[0]
    assert np.ptp(shifts, axis=(1, 2)).max() < 1e-3
    axes = np.array([[-144.7125, 183.396, 102.2295], [-148.104, -1.1475, -207.57], [-148.818, -177.174, 107.1765]])
    assert_close(np.linalg.solve(axes * [0.2175, 0.0188, 0.0045], shifts[:, 0, 0].T).std(1), [0.1] * 3, 0.015)


def flow_of(tmp_path, path, **attributes):
    fixed = {
        "batch_size": 1,
        "decode_type": 1,
        "get_optical_flow": 1,
        "length_rgb": 2,
        "length_of": 2,
        "no_prefetch": 1,
    }
    source = reader(tmp_path, record(path.read_bytes(), np.int32([0])))
    return dp.ops.VideoInput(source, **WHOLE | fixed | attributes)[1].numpy()


@pytest.mark.parametrize(("method", "gap", "chained"), [(0, 1, 1), (0, 3, 1), (0, 2, 0), (3, 2, 1)])
def test_optical_flow(tmp_path, colourful, method, gap, chained):
    flow = flow_of(
        tmp_path,
        colourful[0],
        flow_alg_type=method,
        frame_gap_of=gap,
        do_flow_aggregation=chained,
        mean_of=0.0,
        std_of=1.0,
    )
    assert flow.shape == (1, 2, 2, 48, 64)
    np.testing.assert_allclose(np.median(flow, (0, 2, 3, 4)), [gap, 0], atol=0.1 * gap)


def test_the_further_channels_of_flow(tmp_path, colourful):
    path, frames = colourful
    magnitude, grey, rgb = (flow_of(tmp_path, path, flow_data_type=kind, sampling_rate_of=3)[0] for kind in (1, 2, 3))
    assert_close(magnitude[2], (np.abs(magnitude[:2]).sum(0) - 0.963986) / 1.43588)
    assert_close(grey[2], (frames[[0, 3]] @ GREY - 102.976) / 55.3691, 0.01)
    assert_close(rgb[4], (frames[[0, 3], ..., 2] - 95.9966) / 55.3324)
    mirrored = flow_of(tmp_path, path, multi_crop=1)
    assert np.median(mirrored[0, 0]) > 0.8 > -0.8 > np.median(mirrored[7, 0])


def test_images(tmp_path, colourful):
    image = np.uint8(colourful[1][0])
    Image.fromarray(image).save(tmp_path / "a.png")
    source = reader(
        tmp_path, *(record(held, np.int32([0])) for held in [(tmp_path / "a.png").read_bytes(), image, image[..., 0]])
    )
    clips = dp.ops.VideoInput(source, batch_size=3, length_rgb=1, image_as_input=1, **WHOLE)[0].numpy()
    assert_same(clips[:, :, 0].transpose(0, 2, 3, 1), np.float32([image, image, image[..., [0, 0, 0]]]))


def test_a_seed_gives_the_same_batches_on_any_threads(tmp_path, counted):
    def batches(threads, seed):
        source = reader(tmp_path, *records(counted))
        settings = {
            "batch_size": 3,
            "length_rgb": 4,
            "crop_size": 20,
            "video_res_type": 2,
            "color_jitter": 1,
            "use_local_file": 1,
        }
        towers = [
            dp.ops.VideoInput.bind(source, num_decode_threads=threads, random_seed=seed, **settings) for _ in range(2)
        ]
        return np.stack([tower()[0].numpy() for tower in towers * 3])

    assert_same(batches(1, 5), batches(7, 5))
    assert (batches(2, 5) != batches(2, 6)).any()


@pytest.fixture
def one_is_cut(tmp_path, counted):
    (tmp_path / "cut.mp4").write_bytes(counted[1].read_bytes()[:1200])
    return [counted[0], tmp_path / "cut.mp4", counted[2]]


def test_a_bad_video_is_named(tmp_path, one_is_cut):
    batches = dp.ops.VideoInput.bind(
        reader(tmp_path, *records(one_is_cut)), batch_size=2, length_rgb=1, decode_type=1, use_local_file=1, **WHOLE
    )
    with pytest.raises(dp.Error, match=r'record "1" of .*cut\.mp4: it is damaged, or cut off before its index'):
        batches()
    clips, labels = batches()
    assert (numbers(clips), labels.tolist()) == ([[0], [80]], [0, 2])


def test_a_bad_video_may_be_skipped(tmp_path, one_is_cut):
    loader = dp.video.clips(one_is_cut, [5, 6, 7], batch_size=3, frames=1, train=False, skip_bad=True, **WHOLE)
    ((clips, labels, indices),) = loader
    assert (numbers(clips), labels.tolist(), indices.tolist()) == ([[0], [80]], [5, 7], [0, 2])
    assert ["cut.mp4" in reason for reason in loader.skipped] == [True]
    with pytest.raises(dp.Error, match="no record can be used"):
        dp.ops.VideoInput(
            reader(tmp_path, *records(one_is_cut[1:2])),
            batch_size=1,
            length_rgb=1,
            use_local_file=1,
            skip_bad_videos=1,
            **WHOLE,
        )


def test_each_epoch_has_every_video_once(counted, device):
    loader = dp.video.clips(counted, np.arange(5) + 10, batch_size=2, frames=3, device=device, seed=0, **WHOLE)
    epochs = [
        [(batch.indices.tolist(), batch.labels.tolist(), numbers(batch.clips.numpy())) for batch in loader]
        for _ in range(2)
    ]
    assert epochs[0] != epochs[1]
    for epoch in epochs:
        assert len(epoch) == len(loader) == 3
        rows = sorted(row for batch in epoch for row in zip(*batch, strict=True))
        assert [(index, label, clip[0] // 40) for index, label, clip in rows] == [(i, i + 10, i) for i in range(5)]
    loader.epoch = 1
    assert next(iter(loader)).indices.tolist() == epochs[1][0][0]
    assert next(iter(dp.video.clips(counted[0]))).clips.shape == (1, 3, 16, 112, 112)


def test_a_model_reads_videos_only_in_its_folder(tmp_path, counted):
    (tmp_path / "a.mp4").write_bytes(counted[1].read_bytes())
    numbered(tmp_path / "db", records(["a.mp4", counted[0]]))
    predict = net(
        op(
            "VideoInput", "reader", "clips labels", batch_size=1, length_rgb=1, decode_type=1, use_local_file=1, **WHOLE
        ),
        outputs="clips",
    )
    model = dp.load(
        *save_nets(tmp_path, predict, net(op("CreateDB", "", "reader", db="db", db_type="minidb"))), files=tmp_path
    )
    assert numbers(model.run({})["clips"]) == [[40]]
    with pytest.raises(dp.Error, match="leads out of"):
        model.run({})


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"decode_type": 3}, "from 0 to 2"),
        ({"clip_per_video": 2}, "several clips need decode_type=1"),
        ({"decode_type": 2}, "no start frame"),
        ({"get_video_id": 1}, "no id"),
        ({"clip_start_positions": [-1]}, "at least 0"),
        ({"crop_height": 0}, "give crop_size"),
        ({"video_res_type": 0}, "scale_h x scale_w must be at least"),
        ({"video_res_type": 1, "short_edge": 50}, "short_edge.* must be at least"),
        ({"crop_per_clip": 2, "random_crop": 1}, "needs random_crop=0"),
        ({"do_multi_label": 1, "num_of_class": 6}, "label 6 is out of range"),
        ({"std_rgb": 0.0}, "std_rgb cannot be 0"),
        ({"mean_rgb_per_channel": [1.0, 2.0]}, "needs 3 values"),
        ({"get_optical_flow": 1, "length_of": 1, "flow_alg_type": 2}, "must be 0 or 3"),
        ({"use_local_file": 0}, "set use_local_file"),
    ],
)
def test_bad_attributes(tmp_path, counted, attributes, message):
    with pytest.raises(dp.Error, match=message):
        dp.ops.VideoInput(
            reader(tmp_path, *records(counted)),
            **WHOLE | {"batch_size": 1, "length_rgb": 1, "use_local_file": 1} | attributes,
        )
