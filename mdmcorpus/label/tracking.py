"""What the steps that follow tags through a video share."""

from mdmcorpus.geometry.lens import Lens
from mdmcorpus.query.streams import Stream
from mdmcorpus.store.records import Skip

CHUNK = 240  # frames that are tracked together, about 4 s. Chunks are independent, so any pool gives one result.


def recorded_lens(stream: Stream) -> Lens:
    if stream.lens is None:
        raise Skip(f"the video of {stream.name!r} cannot be decoded")
    return stream.lens
