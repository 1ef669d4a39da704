"""Clips per second: random 16-frame 112x112 crops of 10-second H.264 videos, normalised.

Each peer runs in as many processes as doppio has threads, and need not send its clips back.
"""

import argparse
import multiprocessing
import resource
import shutil
import statistics
import subprocess
import tempfile
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import doppio as dp
from timing import report

FRAMES, LENGTH, SIDE, SHORT_EDGE = 300, 16, 112, 128
MEAN, SCALE = np.float32(110), np.float32(1 / 58)
Read = Callable[[str, int, int], Any]


def by_torchcodec(path: str, start: int, width: int, in_decoder: bool) -> Any:
    import torch
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    torch.set_num_threads(1)
    transforms = [Resize((SHORT_EDGE, width))] if in_decoder else None
    decoder = VideoDecoder(path, seek_mode="approximate", num_ffmpeg_threads=1, transforms=transforms)
    frames = decoder.get_frames_in_range(start, start + LENGTH).data
    if not in_decoder:
        frames = torch.nn.functional.interpolate(frames, (SHORT_EDGE, width), mode="bilinear")
    return frames.permute(0, 2, 3, 1).numpy()


def by_decord(path: str, start: int, width: int) -> Any:
    import decord

    reader = decord.VideoReader(path, width=width, height=SHORT_EDGE, num_threads=1)
    return reader.get_batch(range(start, start + LENGTH)).asnumpy()


def by_pyav(path: str, start: int, width: int) -> Any:
    import av

    with av.open(path) as container:
        stream = container.streams.video[0]
        stream.thread_count = 1
        first = start * stream.duration // FRAMES
        container.seek(first, stream=stream)
        reformatter, frames = av.video.reformatter.VideoReformatter(), []
        for frame in container.decode(stream):
            if frame.pts >= first:
                scaled = reformatter.reformat(
                    frame, width, SHORT_EDGE, "rgb24", interpolation="FAST_BILINEAR", threads=1
                )
                frames.append(scaled.to_ndarray())
            if len(frames) == LENGTH:
                break
        return np.stack(frames)


PEERS: dict[str, Read] = {
    "torchcodec": partial(by_torchcodec, in_decoder=False),
    "torchcodec, scaling itself": partial(by_torchcodec, in_decoder=True),
    "decord": by_decord,
    "PyAV": by_pyav,
}


def load(peer: str, width: int, path: str, start: int) -> None:
    crop = PEERS[peer](path, start, width)[:, 8 : 8 + SIDE, 20 : 20 + SIDE]
    clip = crop.transpose(3, 0, 1, 2).astype(np.float32, order="C")
    clip -= MEAN
    clip *= SCALE


def copies_of(source: Path, width: int, height: int, folder: str, count: int) -> list[str]:
    """With x264's defaults."""
    paths = [f"{folder}/{i}.mp4" for i in range(count)]
    encoding = f"-an -vf setpts=N/30/TB,scale={width}:{height} -r 30 -frames:v {FRAMES} -c:v libx264 -pix_fmt yuv420p"
    subprocess.run(
        ["ffmpeg", "-v", "error", "-stream_loop", "-1", "-i", source, *encoding.split(), paths[0]], check=True
    )
    for path in paths[1:]:
        shutil.copy(paths[0], path)
    return paths


def compare(source: Path, width: int, height: int, count: int) -> None:
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(dp.num_threads()) as pool:
        paths = copies_of(source, width, height, folder, count)
        # Both sides get the same starts, spread as random ones are on average.
        starts = np.random.default_rng().permutation(np.linspace(0, FRAMES - LENGTH, count, dtype=int)).tolist()
        Path(folder, "list.csv").write_text(
            "path,label,start_frame\n" + "".join(map("{},0,{}\n".format, paths, starts))
        )
        subprocess.run(
            [Path(dp.__file__).parents[2] / "bin/doppio", "db", "build", f"{folder}/list.csv", f"{folder}/db"],
            check=True,
            capture_output=True,
        )

        def ours() -> None:
            reader = dp.ops.CreateDB(db=f"{folder}/db", db_type="lmdb")
            settings = {
                "length_rgb": LENGTH,
                "crop_size": SIDE,
                "short_edge": SHORT_EDGE,
                "video_res_type": 1,
                "decode_type": 2,
            }
            batches = dp.ops.VideoInput.bind(
                reader, batch_size=8, use_local_file=1, num_decode_threads=dp.num_threads(), **settings
            )
            for _ in range(count // 8):
                batches()

        scaled_width = round(width * SHORT_EDGE / height / 4) * 4
        jobs = list(zip(paths, starts, strict=True))
        peers = {name: partial(pool.starmap, partial(load, name, scaled_width), jobs, 1) for name in PEERS}
        samples: dict[str, list[float]] = {name: [] for name in ["doppio", *PEERS]}
        works: dict[str, Callable[[], object]] = {"doppio": ours, **peers}
        for _ in range(4):
            for name, work in works.items():
                for path in paths:
                    Path(path).touch()  # so that nothing learned about a file helps the next time
                samples[name].append(timeit.timeit(work, number=1))
        times = {name: statistics.median(after_warming_up) for name, (_, *after_warming_up) in samples.items()}
        report(f"{source.name} at {width}x{height}, a clip", {name: time / count for name, time in times.items()})
        print("  clips per second:", ", ".join(f"{name} {count / time:.1f}" for name, time in times.items()))


def memory(source: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for index, _ in enumerate(dp.video.clips(copies_of(source, 340, 256, folder, 100) * 100, batch_size=10), 1):
            if index in (100, 500, 1000):
                print(f"after {10 * index} clips: peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sources", nargs="+", type=Path, help="footage from which to make the videos")
    parser.add_argument("--memory", action="store_true", help="instead, watch the memory over 10,000 clips")
    options = parser.parse_args()
    for source in options.sources:
        if options.memory:
            memory(source)
        else:
            compare(source, 340, 256, 48)
            compare(source, 1280, 720, 16)


if __name__ == "__main__":
    main()
