"""Clips from video files, through the pipeline of the VideoInput operator."""

import math
import operator
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from doppio import _core

_Path = str | os.PathLike[str]


class Batch(NamedTuple):
    clips: _core.Tensor
    """float32 (clip, channel, time, height, width)."""
    labels: _core.Tensor
    """int64, as PyTorch's losses take them. With `do_multi_label`, a row of 0 and 1 for each clip."""
    indices: _core.Tensor
    """The position in `paths` of each clip's video."""


@dataclass
class Clips:
    """Each iteration is an epoch, with its own order, starts and crops."""

    _paths: list[bytes] = field(repr=False)
    _labels: list[list[int]] = field(repr=False)
    _shuffle: bool
    _seed: int
    _attributes: dict[str, Any]
    epoch: int = 0
    """That of the next iteration. Set it to resume."""
    skipped: list[str] = field(default_factory=list)
    """Why each video of the latest epoch was left out, so far."""

    def __len__(self) -> int:
        """The batches of an epoch in which no video is skipped."""
        return math.ceil(len(self._paths) / int(self._attributes["batch_size"]))

    def __iter__(self) -> Iterator[Batch]:
        rng = np.random.default_rng([self._seed, self.epoch])
        self.epoch += 1
        self.skipped = []
        order = rng.permutation(len(self._paths)).tolist() if self._shuffle else list(range(len(self._paths)))
        return self._batches(self._bind(order, int(rng.integers(1 << 32))))

    def _bind(self, order: list[int], seed: int) -> _core.BoundOperator:
        reader = _core.video_reader([self._paths[i] for i in order], [self._labels[i] for i in order], order)
        return _core.Operator("VideoInput").bind(
            reader, use_local_file=1, get_video_id=1, random_seed=seed, **self._attributes
        )

    def _batches(self, load: _core.BoundOperator) -> Iterator[Batch]:
        while True:
            clips, labels, indices, *skipped = load()
            for reasons in skipped:
                self.skipped += map(os.fsdecode, reasons.numpy())
            if clips.shape[0] == 0:
                return
            yield Batch(clips, labels.to(dtype="int64"), indices)


def _label_list(label: Any) -> list[int]:
    try:
        labels = [operator.index(each) for each in np.atleast_1d(label)]
    except TypeError:
        raise _core.Error(f"a label must be an integer, or a list of them, got {label!r}") from None
    if not all(-(1 << 31) <= each < 1 << 31 for each in labels):
        raise _core.Error(f"a label must fit in 32 bits, got {label!r}")
    return labels


def clips(
    paths: Iterable[_Path] | _Path,
    labels: Iterable[int | Sequence[int]] | None = None,
    *,
    batch_size: int = 1,
    frames: int = 16,
    stride: int = 1,
    size: int | tuple[int, int] = 112,
    short_edge: int | None = 128,
    train: bool = True,
    mean: float | Sequence[float] | None = None,
    std: float | Sequence[float] | None = None,
    seed: int | None = None,
    threads: int | None = None,
    device: object = "cpu",
    skip_bad: bool = False,
    **attributes: object,
) -> Clips:
    """Batches of normalised clips, decoded ahead on `threads` threads.

    A clip is `frames` frames, `stride` apart. They are scaled to `short_edge`, or with None left as they are, and
    cropped to `size`. With `train` the order, start, crop and mirroring are random. Otherwise the videos come in order,
    and a clip is the centre of the first frames. `mean` and `std` are for values of 0 to 255. Further keywords are
    attributes of VideoInput, and override all these.
    """
    names = [os.fsencode(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    lists = [[0]] * len(names) if labels is None else [_label_list(label) for label in labels]
    if len(lists) != len(names):
        raise _core.Error(f"there are {len(lists)} labels for {len(names)} videos")
    if not attributes.get("do_multi_label") and any(len(each) != 1 for each in lists):
        raise _core.Error("several labels for a video, or none, need do_multi_label=True and num_of_class")
    if (
        bool(attributes.get("get_optical_flow")) == bool(attributes.get("get_rgb", True))
        or "get_start_frame" in attributes
    ):
        raise _core.Error("a batch has RGB or, with get_rgb=False, optical flow; for more outputs use VideoInput")
    kind = "of" if attributes.get("get_optical_flow") else "rgb"
    height, width = size if isinstance(size, Sequence) else (size, size)
    chosen = {
        "batch_size": batch_size,
        f"length_{kind}": frames,
        f"sampling_rate_{kind}": stride,
        f"mean_{kind}_per_channel": None if mean is None else np.asarray(mean, np.float64).ravel().tolist(),
        f"std_{kind}_per_channel": None if std is None else np.asarray(std, np.float64).ravel().tolist(),
        "crop_height": height,
        "crop_width": width,
        "video_res_type": 2 if short_edge is None else 1,
        "short_edge": short_edge,
        "decode_type": 0 if train else 1,
        "random_crop": train,
        "random_mirror": train,
        "num_decode_threads": _core.num_threads() if threads is None else threads,
        "device": device,
        "skip_bad_videos": skip_bad,
    }
    loader = Clips(names, lists, train, int.from_bytes(os.urandom(8)) if seed is None else seed, chosen | attributes)
    loader._bind([], 0)  # so that a wrong argument fails here
    return loader
