"""The least that a command must do with a video: PyAV decodes, a model looks, PyAV encodes.

Nothing is drawn, checked or kept. Frames that are not looked at are not decoded, unless others build on them.
"""

import argparse
import itertools
import os
from collections import deque
from concurrent.futures import ThreadPoolExecutor

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import av

CORES = len(os.sched_getaffinity(0))
ENCODERS = {  # as cvtool sets them
    "h264": ("libx264", "yuv420p", {"preset": "veryfast", "crf": "19"}),
    "jpeg": ("mjpeg", "yuvj420p", {"qmin": "2", "qmax": "2"}),
    "ids": ("png", "gray", {"compression_level": "2", "pred": "none"}),
    "rgba": ("png", "rgba", {"compression_level": "2", "pred": "none"}),
}


def frames_of(path, every, views):
    with av.open(path) as container:
        stream = container.streams.video[0]
        decoder = stream.codec_context
        decoder.thread_type, decoder.thread_count = "AUTO", CORES
        if every == 1 and not views:
            yield from container.decode(stream)
            return
        packets = [packet for packet in container.demux(stream) if packet.size]
        stamps = sorted(packet.pts for packet in packets)
        spread = (stamps[round(view * (len(stamps) - 1) / (views - 1))] for view in range(views))
        wanted = set(spread if views else stamps[::every])
        for run in needed(packets, wanted):
            for packet in [*run, None]:
                decoder.skip_frame = "NONREF" if packet and packet.pts not in wanted else "DEFAULT"
                for frame in decoder.decode(packet):
                    if frame.pts in wanted:
                        wanted.remove(frame.pts)
                        yield frame
            decoder.flush_buffers()
        assert not wanted


def needed(packets, wanted):
    """Runs of packets, each from a key frame to a wanted frame."""
    keys = [place for place, packet in enumerate(packets) if packet.is_keyframe]
    ends = {}
    for place, packet in enumerate(packets):
        if packet.pts in wanted:
            ends[max(key for key in keys if packets[key].pts <= packet.pts)] = place
    return [packets[key : end + 1] for key, end in ends.items()]


def looked_at(frames, task):
    from cvtool.backends.hardware import Hardware
    from cvtool.media.frame import Frame
    from cvtool.predict import catalogue, tasks
    from cvtool.predict.request import Request
    from cvtool.records import Record

    class Decoded(Frame):
        size = None

        def __init__(self, frame):
            self.frame, self.size = frame, (frame.width, frame.height)

        def pixels(self, size=None):
            width, height = size or self.size
            return self.frame.to_ndarray(width=width, height=height, format="rgb24", threads=1)

    def look(frame):
        predictor.predict(Record(path="", width=frame.width, height=frame.height), Decoded(frame))
        return frame

    make, model = {
        "detect": (tasks.detector, catalogue.DEFAULT_DETECTOR),
        "instances": (tasks.instance_predictor, catalogue.DEFAULT_DETECTOR),
        "redact": (lambda request: tasks.redaction_predictor(request, True), catalogue.DEFAULT_DETECTOR),
        "classify": (tasks.classifier, catalogue.DEFAULT_CLASSIFIER),
        "embed": (tasks.embedder, catalogue.DEFAULT_ENCODER),
    }[task]
    predictor, hardware, looks = make(Request(model)), Hardware.choose("cpu"), deque()
    predictor.load(hardware)
    with ThreadPoolExecutor(hardware.workers) as pool:
        for frame in frames:
            looks.append(pool.submit(look, frame))
            if len(looks) > hardware.workers:
                yield looks.popleft().result()
        yield from (each.result() for each in looks)


def reencode(frames):
    """To H.264 and back, with the settings that give vectors to a codec without any."""
    from cvtool.motion.luma import luma
    from cvtool.motion.reencoding import Reencoder

    def work(some):
        reencoder = Reencoder(luma(some[0]))
        for frame in some:
            reencoder.vectors(luma(frame), as_key_frame=False)

    with ThreadPoolExecutor(CORES) as pool:
        deque(pool.map(work, iter(lambda: list(itertools.islice(frames, 30)), [])))


def encode(frames, kind):
    """Lossy codecs get the frames as they are. PNG gets blank ones, which are the quickest."""
    codec, pixel_format, options = ENCODERS[kind]
    encoder, first = av.CodecContext.create(codec, "w"), next(frames)
    encoder.width, encoder.height, encoder.pix_fmt = first.width, first.height, pixel_format
    encoder.options, encoder.time_base, encoder.framerate = options, first.time_base, 30
    encoder.thread_type, encoder.thread_count = "AUTO", CORES + 1
    blank = av.VideoFrame(first.width, first.height, pixel_format)
    blank.planes[0].update(bytes(blank.planes[0].buffer_size))
    for frame in itertools.chain([first], frames):
        frame.pict_type = 0
        encoder.encode(blank if codec == "png" else frame)
    encoder.encode(None)


parser = argparse.ArgumentParser()
parser.add_argument("video")
parser.add_argument("--model")
parser.add_argument("--encode", choices=ENCODERS)
parser.add_argument("--reencode", action="store_true")
parser.add_argument("--every", type=int, default=1)
parser.add_argument("--views", type=int, default=0, help="frames spread from end to end")
options = parser.parse_args()
frames = frames_of(options.video, options.every, options.views)
frames = looked_at(frames, options.model) if options.model else frames
if options.encode:
    encode(frames, options.encode)
elif options.reencode:
    reencode(frames)
else:
    deque(frames, maxlen=0)
os._exit(0)
