"""Test videos, made and read with the ffmpeg program."""

import subprocess

import numpy as np

import doppio as dp
from stored import numbered, record

BITS = 8
H264 = "-c:v libx264 -g 20 -sc_threshold 0 -bf 3 -b_strategy 0 -pix_fmt yuv420p"


def ffmpeg(*parts, data=None):
    """A part is a path, or options separated by spaces."""
    words = [word for part in parts for word in (part.split() if isinstance(part, str) else [part])]
    return subprocess.run(
        ["ffmpeg", "-v", "error", "-y", *words], input=data, stdout=subprocess.PIPE, check=True
    ).stdout


def encode(path, frames, options=H264, rate=30):
    height, width = frames.shape[1:3]
    ffmpeg(
        f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {rate} -i - -threads 1",
        options,
        path,
        data=np.uint8(frames).tobytes(),
    )
    return path


def decode(path, height, width):
    raw = ffmpeg(
        "-i", path, "-vsync passthrough -sws_flags bilinear+accurate_rnd+full_chroma_int -f rawvideo -pix_fmt rgb24 -"
    )
    return np.frombuffer(raw, np.uint8).reshape(-1, height, width, 3)


def counter(numbers, height=48, width=64):
    """Frames that show their numbers as stripes."""
    stripes = np.asarray(numbers)[:, None] >> (np.arange(width) * BITS // width) & 1
    return np.broadcast_to(stripes[:, None, :, None] * 160 + 40, (len(stripes), height, width, 3))


def numbers(clips):
    """Reads them from (clip, channel, time, height, width)."""
    rows = np.asarray(clips)[:, 1, :, 5]
    return (
        ((rows[..., (2 * np.arange(BITS) + 1) * rows.shape[-1] // (2 * BITS)] > 120) << np.arange(BITS))
        .sum(-1)
        .tolist()
    )


def smooth(count, height, width, speed=0):
    """Colourful frames that differ along both axes, and move to the right."""
    t, y, x = np.ogrid[:count, :height, :width]
    x = x - speed * t
    return np.stack([128 + 45 * (np.sin(x / (5 + c) + c) + np.cos(y / (7 - c) + 2 * c)) for c in range(3)], -1)


UNCHANGED = {"video_res_type": 2, "random_crop": 0, "random_mirror": 0, "mean_rgb": 0.0, "std_rgb": 1.0}


def reader(folder, *records):
    return dp.ops.CreateDB(db=str(numbered(folder / "videos.db", records)), db_type="minidb")


def clips_of(path, starts=(0,), length=1, size=(48, 64), **attributes):
    attributes = UNCHANGED | {"batch_size": 1, "no_prefetch": 1, "clip_start_positions": list(starts)} | attributes
    source = reader(path.parent, record(path.read_bytes(), np.int32([0])))
    return dp.ops.VideoInput(source, length_rgb=length, crop_height=size[0], crop_width=size[1], **attributes)[
        0
    ].numpy()


def frames_of(*arguments, **attributes):
    """The first clip as (time, height, width, channel)."""
    return clips_of(*arguments, **attributes)[0].transpose(1, 2, 3, 0)
