from collections.abc import Iterator
from pathlib import Path
from typing import Any

import can
import cantools
import numpy as np
import pyarrow as pa

from benchmarks.common import fresh, mdm, timed
from mdmcorpus.ingest.can import decode_frames, group_frames

REPEATS = 3


def _dbc(messages: int) -> str:
    signals = (
        "7|16@0+ (0.01,0)",
        "16|12@1- (0.5,-3)",
        "28|4@1+ (1,0)",
        "39|10@0- (0.1,0)",
        "48|1@1+ (1,0)",
        "56|8@1+ (1,0)",
    )
    blocks = (
        f"BO_ {256 + n} M{n}: 8 ECU\n"
        + "".join(f' SG_ S{n}_{k} : {layout} [0|0] "" ECU\n' for k, layout in enumerate(signals))
        for n in range(messages)
    )
    return 'VERSION ""\n\n' + "\n".join(blocks)


def write_bus(folder: Path, count: int, rate: float, known: float = 1) -> None:
    """A candump log of 40 messages in turn, of which the DBC knows a share. Their signals drift slowly."""
    (folder / "car.dbc").write_text(_dbc(round(40 * known)))
    steps = np.random.default_rng(0).integers(-1, 2, (count // 40 + 1, 40, 8), np.int8)
    data = steps.cumsum(0, dtype=np.int8).tobytes().hex()
    with (folder / "can.log").open("w") as log:
        log.writelines(
            f"({1e9 + n / rate:.6f}) can0 {256 + n % 40:03X}#{data[16 * n : 16 * n + 16]}\n" for n in range(count)
        )


def _decoding_seconds(count: int) -> tuple[float, float]:
    """mdm's and cantools' time for the same frames in memory. They take turns, and each one's best run counts."""
    rng = np.random.default_rng(0)
    messages = {message.frame_id: message for message in cantools.database.load_string(_dbc(40), "dbc").messages}
    ids = rng.integers(256, 296, count).tolist()
    payloads = [rng.bytes(8) for _ in range(count)]
    frames = pa.table(
        {"device_t": np.arange(count) / 1e3, "device": ["can"] * count, "bus": [0] * count, "id": ids, "data": payloads}
    )
    blocks = [frames.slice(start, 2**17) for start in range(0, count, 2**17)]
    by_key = {("can", 0, frame_id): message for frame_id, message in messages.items()}

    def with_mdm() -> object:
        return [decode_frames(block, group_frames(block), by_key, set()) for block in blocks]

    def with_cantools() -> object:
        return [messages[frame_id].decode(payload, decode_choices=False) for frame_id, payload in zip(ids, payloads)]

    ours, theirs = np.min([(timed(with_mdm), timed(with_cantools)) for _ in range(REPEATS)], axis=0)
    return ours, theirs


def decoding(work: Path) -> Iterator[dict[str, Any]]:
    """Random frames of 40 messages with six signals each, as a candump log. Every time is the best of `REPEATS`."""
    for count in (100_000, 1_000_000):
        ours, theirs = _decoding_seconds(count)
        (raw := fresh(work / "can")).mkdir(parents=True)
        write_bus(raw, count, 1000)
        yield {
            "frames": count,
            "cantools / mdm, decoding": theirs / ours,
            "mdm decoding, s": ours,
            "cantools decoding, s": theirs,
            "python-can reading, s": timed(lambda raw=raw: sum(1 for _ in can.LogReader(raw / "can.log")), REPEATS),
            "mdm ingest, s": min(mdm(fresh(work / "can-corpus"), "ingest", raw).seconds for _ in range(REPEATS)),
        }
