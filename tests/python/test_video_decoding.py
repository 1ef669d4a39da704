"""The right frames, upright and in their colours, from videos as they really come."""

import socket
import struct

import numpy as np
import pytest

import doppio as dp
from videos import H264, clips_of, counter, decode, encode, ffmpeg, frames_of, numbers, smooth

HEVC = "-c:v libx265 -preset ultrafast -x265-params log-level=none:keyint=20:bframes=3:b-adapt=0"
VP9 = "-c:v libvpx-vp9 -g 20 -cpu-used 8"
ENCODINGS = {
    "h264.mp4": H264,
    "h264.mkv": H264,
    "h264.ts": H264,
    "h264.flv": H264,
    "h264.avi": H264,
    "raw.h264": H264,
    "fragmented.mp4": f"{H264} -movflags frag_keyframe+empty_moov",
    "open_gop.mp4": f"{H264} -x264-params open-gop=1",
    "refresh.mp4": "-c:v libx264 -g 20 -x264-params intra-refresh=1 -pix_fmt yuv420p",
    "baseline.mp4": f"{H264} -profile:v baseline",
    "hevc.mp4": f"{HEVC} -pix_fmt yuv420p",
    "layers.mp4": f"{HEVC}:temporal-layers=1 -pix_fmt yuv420p10le",
    "vp9.webm": f"{VP9} -pix_fmt yuv420p",
    "vp8.webm": "-c:v libvpx -g 20 -cpu-used 8",
    "mpeg4.avi": "-c:v mpeg4 -q 3",
    "mpeg4_b.avi": "-c:v mpeg4 -q 3 -bf 2",
    "mpeg4_b.mp4": "-c:v mpeg4 -q 3 -bf 2",
    "mpeg2.mpg": "-c:v mpeg2video -q 3 -bf 2",
    "mjpeg.avi": "-c:v mjpeg -q 3",
    "palette.gif": "",
}


def assert_seeks(path, expected):
    """Each clip alone, so that each is a seek, and then several from one pass."""
    count = len(expected)
    starts = [*range(0, count, 19), *range(77, 83), count - 1]
    wanted = [[expected[(start + 2 * i) % count] for i in range(3)] for start in starts]
    assert [numbers(clips_of(path, [start], 3, sampling_rate_rgb=2))[0] for start in starts] == wanted
    assert numbers(clips_of(path, starts, 3, sampling_rate_rgb=2)) == wanted
    with pytest.raises(dp.Error, match=f"starts at frame {count}, but there are {count}"):
        clips_of(path, [count])


@pytest.mark.parametrize("name", ENCODINGS)
def test_seeking(tmp_path, name):
    assert_seeks(encode(tmp_path / name, counter(range(130)), ENCODINGS[name]), range(130))


@pytest.mark.parametrize("name", ["h264.mp4", "open_gop.mp4", "hevc.mp4", "layers.mp4", "mpeg4_b.mp4"])
def test_passing_over_frames_changes_no_pixel(tmp_path, name):
    path = encode(tmp_path / name, smooth(100, 48, 64, 1), ENCODINGS[name])
    every = frames_of(path, length=100)
    for start in range(75, 100, 3):
        np.testing.assert_array_equal(frames_of(path, [start])[0], every[start])


@pytest.mark.parametrize("how", ["concat", "bytes"])
def test_a_join_of_60_and_30_fps(tmp_path, how):
    fast = encode(tmp_path / "fast.ts", counter(range(90)), rate=60)
    slow = encode(tmp_path / "slow.ts", counter(range(90, 150)), rate=30)
    joined = tmp_path / "joined.mp4"
    if how == "concat":
        (tmp_path / "list").write_text("file fast.ts\nfile slow.ts\n")
        ffmpeg("-f concat -i", tmp_path / "list", "-c copy", joined)
    else:
        joined.write_bytes(fast.read_bytes() + slow.read_bytes())
    assert_seeks(joined, range(150))


def sequential(path):
    return numbers(decode(path, 48, 64).transpose(3, 0, 1, 2)[None])[0]


@pytest.mark.parametrize(
    ("name", "options"), [("cut.mp4", f"{H264} -movflags faststart"), ("cut.mkv", H264), ("cut.avi", "-c:v mpeg4")]
)
def test_a_file_that_ends_before_its_header_says(tmp_path, name, options):
    path = encode(tmp_path / name, counter(range(200)), options)
    contents = path.read_bytes()
    path.write_bytes(contents[: contents.index(b"idx1") * 5 // 6 if name == "cut.avi" else len(contents) * 5 // 6])
    expected = sequential(path)
    assert 90 < len(expected) < 200
    # FFmpeg makes up the rest of a frame that was cut.
    assert numbers(clips_of(path, range(len(expected) - 1))) == [[number] for number in expected[:-1]]
    assert numbers(clips_of(path, [85], 3)) == [expected[85:88]]


def test_a_header_that_overstates_the_count(tmp_path):
    path = encode(tmp_path / "a.avi", counter(range(100)), "-c:v mpeg4")
    contents = bytearray(path.read_bytes())
    for mark, offset in [(b"avih", 24), (b"strh", 40)]:
        assert struct.unpack_from("<i", contents, contents.index(mark) + offset) == (100,)
        struct.pack_into("<i", contents, contents.index(mark) + offset, 999)
    path.write_bytes(contents)
    assert_seeks(path, range(100))


def test_an_edit_list_hides_frames(tmp_path):
    ffmpeg("-ss 0.3 -i", encode(tmp_path / "a.mp4", counter(range(130))), "-c copy", tmp_path / "b.mp4")
    assert_seeks(tmp_path / "b.mp4", range(9, 130))


def test_timestamps_that_were_made_up(tmp_path):
    ffmpeg("-i", encode(tmp_path / "a.h264", counter(range(130))), "-c copy", tmp_path / "b.mp4")
    assert_seeks(tmp_path / "b.mp4", sequential(tmp_path / "b.mp4"))


def test_a_tiny_video_loops(tmp_path):
    path = encode(tmp_path / "a.mp4", counter(range(5)))
    assert path.stat().st_size < 4096
    assert numbers(clips_of(path, [0, 3], 8)) == [[0, 1, 2, 3, 4, 0, 1, 2], [3, 4, 0, 1, 2, 3, 4, 0]]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", "-c:v libx264 -pix_fmt yuv444p"),
        ("a.mp4", f"{HEVC} -pix_fmt yuv444p10le"),
        ("a.webm", f"{VP9} -pix_fmt yuv420p"),
        ("a.avi", "-c:v mpeg4 -q 2"),
        ("a.avi", "-c:v mjpeg -q 2 -pix_fmt yuvj420p"),
        ("a.avi", "-c:v mjpeg -q 2 -pix_fmt yuvj422p"),
        ("a.avi", "-c:v rawvideo -pix_fmt bgr24"),
        ("a.mkv", "-c:v ffv1 -pix_fmt gray"),
        ("a.mkv", "-c:v png -pix_fmt rgb48be"),
    ],
)
def test_odd_sizes(tmp_path, name, options):
    path = encode(tmp_path / name, smooth(3, 67, 85), options)
    assert np.abs(frames_of(path, length=3, size=(67, 85)) - decode(path, 67, 85)).mean() < 3


@pytest.mark.parametrize("space", ["bt709", "smpte170m", "bt2020nc"])
@pytest.mark.parametrize("levels", ["tv", "pc"])
@pytest.mark.parametrize("pixels", ["yuv420p", "yuv420p10le"])
def test_colours(tmp_path, space, levels, pixels):
    colours = np.array([[230, 20, 20], [20, 230, 20], [20, 20, 230], [5, 5, 5], [250, 250, 250]])
    options = f"-vf scale=out_color_matrix={space}:out_range={levels} -pix_fmt {pixels} -qp 0"
    options += f" -colorspace {space} -color_range {levels}"
    path = encode(tmp_path / "a.mp4", np.broadcast_to(colours[:, None, None], (5, 48, 64, 3)), options)
    np.testing.assert_allclose(frames_of(path, length=5)[:, 9, 9], colours, atol=3)


@pytest.mark.parametrize("angle", [90, 180, 270])
def test_a_phone_video_is_upright(tmp_path, angle):
    path = encode(tmp_path / "a.mp4", smooth(2, 48, 64))
    stored = frames_of(path)
    contents = bytearray(path.read_bytes())
    cos, sin = (round(65536 * f(np.radians(angle))) for f in (np.cos, np.sin))
    struct.pack_into(">5i", contents, contents.index(b"tkhd") + 44, cos, sin, 0, -sin, cos)
    path.write_bytes(contents)
    size = (48, 64) if angle == 180 else (64, 48)
    upright = frames_of(path, size=size)
    np.testing.assert_array_equal(upright, np.rot90(stored, -angle // 90, (1, 2)))
    assert np.abs(upright - decode(path, *size)[:1]).mean() < 3


def test_damage_is_an_error_and_not_a_guess(tmp_path):
    path = encode(tmp_path / "a.mp4", np.random.default_rng(0).integers(0, 255, (10, 48, 64, 3)))
    contents = bytearray(path.read_bytes())
    contents[len(contents) // 2 : len(contents) // 2 + 200] = b"\xff" * 200
    path.write_bytes(contents)
    with pytest.raises(dp.Error, match="damaged near frame"):
        clips_of(path, length=10)


def test_nothing_leads_to_the_network_or_another_file(tmp_path):
    encode(tmp_path / "a.mp4", counter(range(5)))
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / "a.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n")
        (tmp_path / "b.mp4").write_text(f"ffconcat version 1.0\nfile {tmp_path}/a.mp4\n")
        for path in [address, f"concat:{tmp_path}/a.mp4", tmp_path / "a.m3u8", tmp_path / "b.mp4"]:
            with pytest.raises(dp.Error, match="No such file|not a video"):
                list(dp.video.clips(path))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
