"""Carries a video's sound over to a new file."""

from contextlib import suppress
from fractions import Fraction
from typing import cast

import av
from av.container import OutputContainer

from cvtool.media.video import Video

# Containers accept more than players do: only these are copied as they are.
_PLAYABLE = {
    "mp4": {"aac", "mp3", "ac3", "eac3", "alac", "opus", "flac"},
    "mov": {"aac", "mp3", "ac3", "eac3", "alac", "pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_s24be"},
    "matroska": {"aac", "mp3", "mp2", "ac3", "eac3", "dts", "opus", "vorbis", "flac", "pcm_s16le"},
    "webm": {"opus", "vorbis"},
}
_RATE = 48_000


class SoundTrack:
    """Every sound stream of `video`, copied where the container allows and re-encoded where not."""

    def __init__(self, container: OutputContainer, video: Video) -> None:
        self._container = container
        self._video = video
        self._copies: dict[int, av.AudioStream] = {}
        self._encoders: dict[int, av.AudioStream] = {}
        self._last_time: dict[int, Fraction] = {}
        for stream in video.sound_streams:
            codec = stream.codec_context
            if codec is None or not codec.sample_rate:
                continue
            if codec.codec.canonical_name in _PLAYABLE[container.format.name]:
                self._copies[stream.index] = container.add_stream_from_template(stream)
            else:
                encoder = "libopus" if container.format.name == "webm" else "aac"
                layout = "mono" if codec.channels == 1 else "stereo"
                added = container.add_stream(encoder, _RATE, layout=layout)
                self._encoders[stream.index] = cast(av.AudioStream, added)

    def copy(self, origin: Fraction, until: Fraction | None = None) -> None:
        """Writes the packets read so far, up to the time `until`; the source's `origin` becomes 0."""
        waiting = self._video.sound
        while waiting:
            packet = waiting[0]
            time = None if packet.pts is None else packet.pts * packet.time_base - origin
            if time is not None and until is not None and until < time < until + 60:
                return
            waiting.popleft()
            index = packet.stream_index
            if time is not None and time > self._last_time.get(index, time - 1):
                self._last_time[index] = time
                packet.pts = packet.dts = round(time / packet.time_base)
                self._write(packet, index)

    def finish(self, origin: Fraction) -> None:
        self.copy(origin)
        for encoder in self._encoders.values():
            self._container.mux(encoder.encode(None))

    def _write(self, packet: "av.Packet[av.AudioStream]", index: int) -> None:
        if index in self._copies:
            packet.stream = self._copies[index]
            self._container.mux(packet)
        elif index in self._encoders:
            with suppress(av.InvalidDataError):  # a damaged packet is a moment of silence
                for samples in packet.decode():
                    if samples.pts is not None and samples.pts >= 0:
                        self._container.mux(self._encoders[index].encode(samples))
