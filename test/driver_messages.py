"""The fields of the messages that camera drivers and image_transport send, made without ROS."""

import struct
from itertools import groupby

import cv2
import numpy as np


def image_fields(pixels, encoding, padding=0, big_endian=False):
    stored = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<"), order="C")
    rows = stored.reshape(len(stored), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=0xAB)
    height, width = pixels.shape[:2]
    layout = {"height": height, "width": width, "step": rows.shape[1]}
    return {**layout, "encoding": encoding, "is_bigendian": int(big_endian), "data": rows.tobytes()}


def encode_colour(rgb, encoding):
    """The pixels that a camera set to `encoding` would send."""
    if encoding in ("yuv422", "yuv422_yuy2", "uyvy", "yuyv"):
        bt601 = [[65.481, 128.553, 24.966], [-37.797, -74.203, 112], [112, -93.786, -18.214]]
        y, u, v = np.moveaxis(rgb / 255 @ np.transpose(bt601) + (16, 128, 128), 2, 0)
        chroma = np.where(np.arange(rgb.shape[1]) % 2, v, u)
        planes = (chroma, y) if encoding in ("yuv422", "uyvy") else (y, chroma)
        return np.dstack(planes).round().astype(np.uint8)
    layout = encoding.rstrip("0123456789")
    if layout == "mono":
        pixels = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    elif layout.startswith("bayer_"):
        pixels = np.empty(rgb.shape[:2], np.uint8)
        for place, letter in enumerate(layout[-4:]):
            cells = np.s_[place // 2 :: 2, place % 2 :: 2]
            pixels[cells] = rgb[cells][..., "rgb".index(letter)]
    else:
        rgba = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
        pixels = rgba[..., ["rgba".index(letter) for letter in layout]]
    return pixels.astype(np.uint16) * np.uint16(257) if encoding.endswith("16") else pixels


def compressed_fields(rgb, codec="jpeg"):
    data = cv2.imencode(f".{codec}", np.ascontiguousarray(rgb[..., ::-1]))[1].tobytes()
    return {"format": f"rgb8; {codec} compressed bgr8", "data": data}


def compressed_depth_fields(depth, codec="png"):
    """From uint16 millimetres or float32 metres, with the plugin's default quantisation."""
    a = b = 0.0
    encoding = "16UC1" if depth.dtype == np.uint16 else "32FC1"
    if encoding == "32FC1":
        a = 100.0 * 101
        b = 1 - a / 10
        depth = np.where(depth > 0, a / np.maximum(depth, 0.2) + b, 0).astype(np.uint16)
    body = encode_rvl(depth) if codec == "rvl" else cv2.imencode(".png", depth)[1].tobytes()
    text = f"{encoding}; compressedDepth {codec}".strip()
    return {"format": text, "data": struct.pack("<iff", 0, a, b) + body}


def encode_rvl(depth):
    runs = [list(run) for _, run in groupby(depth.ravel().tolist(), bool)]
    runs = [[], *runs] if runs[0][0] else runs
    numbers, previous = [], 0
    for holes, readings in zip(runs[::2], [*runs[1::2], []]):
        changes = np.diff([previous, *readings]).tolist()
        numbers += [len(holes), len(readings), *(2 * abs(c) - (c < 0) for c in changes)]
        previous += sum(changes)
    digits = ""
    for number in numbers:
        *lower, top = (int(digit) for digit in reversed(f"{number:o}"))
        digits += "".join(f"{digit + 8:x}" for digit in lower) + f"{top:x}"
    words = [int(digits[i : i + 8].ljust(8, "0"), 16) for i in range(0, len(digits), 8)]
    return struct.pack(f"<{2 + len(words)}I", depth.shape[1], depth.shape[0], *words)


def info_fields(K, width, height, d=(0.0,) * 5, model="plumb_bob", P=None):
    return {
        "width": width,
        "height": height,
        "distortion_model": model,
        "d": list(map(float, d)),
        "k": np.ravel(K).astype(float),
        "r": np.eye(3).ravel(),
        "p": np.c_[K if P is None else P, np.zeros(3)].ravel(),
    }
