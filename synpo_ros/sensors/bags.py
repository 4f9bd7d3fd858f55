"""Frames from rosbag2 recordings (mcap or db3), without ROS."""

import contextlib
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from synpo_ros.errors import SynpoError
from synpo_ros.extras import require
from synpo_ros.files import PathLike, one_line
from synpo_ros.sensors.camera_messages import TRANSPORT_SUFFIX, decode_frame, info_topic_beside
from synpo_ros.sensors.image_messages import stamp_nanoseconds
from synpo_ros.sensors.pairing import Pairer
from synpo_ros.sensors.recordings import RecordedFrame

_IMAGES = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
_INFOS = ("sensor_msgs/msg/CameraInfo",)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BagSettings:
    """As the node's parameters of these names, except that a topic left out is looked for."""

    rgb_topic: str | None = None
    depth_topic: str | None = None
    camera_info_topic: str | None = None
    rectified: bool = False
    depth_scale: float | None = None
    max_skew: float = 0.02


def bag_frames(path: PathLike, settings: BagSettings) -> Iterator[RecordedFrame]:
    """Colour and depth, paired and decoded as the node would. `path` is a folder or one file."""
    count = 0
    for colour, info, depth, depth_info in _moments(Path(path), settings):
        frame = decode_frame(
            colour, info, depth, depth_info, settings.rectified, settings.depth_scale
        )
        yield RecordedFrame(str(count), stamp_nanoseconds(colour) / 1e9, *frame)
        count += 1
    if count == 0:
        raise SynpoError(
            f"no colour image in {path} has a depth image within {settings.max_skew} s of it: "
            "raise --max-skew, or pass --depth-topic none"
        )


def _moments(path: Path, settings: BagSettings) -> Iterator[tuple[Any, Any, Any, Any]]:
    with _opened(path) as bag:
        types = {name: topic.msgtype for name, topic in bag.topics.items() if topic.msgcount}
        colour, info, depth = _choose_topics(types, settings)
        depth_info = (
            info_topic_beside(depth)
            if depth and types.get(info_topic_beside(depth)) in _INFOS
            else None
        )
        # The first CameraInfo also serves the images that were recorded before it.
        infos = {t: next(_messages(bag, t))[1] for t in (info, depth_info) if t is not None}
        pairer, colours, pairs = Pairer(settings.max_skew), 0, 0
        for topic, message in _messages(bag, colour, depth, *infos):
            if topic in infos:
                infos[topic] = message
                continue
            if topic == depth:
                pair = pairer.add_depth(message)
            else:
                pair = pairer.add_colour(message) if depth else (message, None)
                colours += 1
            if pair is not None:
                pairs += 1
                yield pair[0], infos[info], pair[1], infos.get(depth_info or "")
    if 0 < pairs < 0.9 * colours:
        log.warning(
            "%d of %d colour images have no depth within --max-skew", colours - pairs, colours
        )


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    require("rosbags", "reading a bag")
    from rosbags.highlevel import AnyReader
    from rosbags.typesys import Stores, get_typestore

    if path.suffix == ".bag":
        raise SynpoError(f"{path} is a ROS 1 bag: convert it with rosbags-convert")
    try:
        # Humble's bags hold no message definitions; these three have not changed since.
        with AnyReader([path], default_typestore=get_typestore(Stores.ROS2_HUMBLE)) as bag:
            yield bag
    except SynpoError:
        raise
    except Exception as error:  # from SQLite, zstd, YAML or CDR, depending on what is damaged
        raise SynpoError(f"cannot read the bag {path}: {one_line(error)}") from error


def _messages(bag: Any, *topics: str | None) -> Iterator[tuple[str, Any]]:
    for connection, _, data in bag.messages([c for c in bag.connections if c.topic in topics]):
        yield connection.topic, bag.deserialize(data, connection.msgtype)


def _choose_topics(types: dict[str, str], settings: BagSettings) -> tuple[str, str, str | None]:
    """The colour, CameraInfo and depth topics."""
    images, infos = ([t for t in types if types[t] in kinds] for kinds in (_IMAGES, _INFOS))
    # A stream that was recorded both raw and compressed is one stream.
    streams = [t for t in images if TRANSPORT_SUFFIX.sub("", t) not in set(images) - {t}]
    depths = [t for t in streams if "depth" in t.lower()]
    aligned = [t for t in depths if re.search("aligned|registered", t)]
    others = [t for t in streams if t not in depths]
    colours = [t for t in others if re.search("colou?r|rgb", t)]
    colour = _choose(settings.rgb_topic, colours or others, images, "--rgb-topic")
    beside = [t for t in infos if t == info_topic_beside(colour)]
    info = _choose(settings.camera_info_topic, beside or infos, infos, "--camera-info-topic")
    if settings.depth_topic == "none" or not (settings.depth_topic or depths):
        return colour, info, None
    return colour, info, _choose(settings.depth_topic, aligned or depths, images, "--depth-topic")


def _choose(given: str | None, likely: list[str], possible: list[str], option: str) -> str:
    candidates = [t for t in possible if t.lstrip("/") == given.lstrip("/")] if given else likely
    if len(candidates) == 1:
        return candidates[0]
    if not possible:
        raise SynpoError(
            f"the bag has no messages for {option}: record images with their CameraInfo"
        )
    raise SynpoError(f"choose with {option} one of the bag's topics: {', '.join(possible)}")
