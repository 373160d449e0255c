"""Live sound as AAC, stretched to fit its times, since players count samples and clocks drift."""

from fractions import Fraction

import av
from av.audio.codeccontext import AudioCodecContext
from av.container import OutputContainer
from av.filter import Graph

from streamdenoise.media.carrying import Packets
from streamdenoise.media.parcels import Parcel

# At a camera's 8 kHz an AAC frame would last 128 ms, and hold up the video that is muxed with it.
RATE, BITS_PER_CHANNEL = 48_000, 64_000
# Stretch by up to 5%. What is further out than 60 ms was lost, and becomes silence.
STRETCHING = f"{RATE}:async={RATE // 20}:min_hard_comp=0.06"
# A longer hole is an outage, and stays a gap.
LONGEST_SILENCE_SECONDS = 1


class SteadySound:
    def __init__(self, decoder: AudioCodecContext, output: OutputContainer) -> None:
        self._decoder, self._tick = decoder, Fraction(1, decoder.rate)
        layout = "mono" if decoder.channels == 1 else "stereo"
        self._encoder = output.add_stream("aac", RATE, layout=layout).codec_context
        self._encoder.time_base = Fraction(1, RATE)
        self._encoder.bit_rate = BITS_PER_CHANNEL * self._encoder.channels
        self._graph: Graph | None = None
        self._form: tuple[object, ...] = ()
        self._last = 0.0

    def convert(self, parcel: Parcel) -> Packets:
        try:
            frames = self._decoder.decode(parcel.packet(self._tick))
        except av.FFmpegError:
            return
        seconds = parcel.seconds
        for frame in frames:
            frame.pts, frame.time_base = round(seconds * frame.rate), Fraction(1, frame.rate)
            form = (frame.format.name, frame.layout.name, frame.rate)
            if form != self._form or seconds - self._last > LONGEST_SILENCE_SECONDS:
                yield from self._filter(None)
                self._graph, self._form = self._graph_for(frame), form
            self._last = seconds = seconds + frame.samples / frame.rate
            yield from self._filter(frame)

    def finish(self) -> Packets:
        yield from self._filter(None)
        yield from self._encoder.encode(None)

    def _graph_for(self, frame: av.AudioFrame) -> Graph:
        graph = Graph()
        graph.threads = 1
        source = graph.add_abuffer(
            sample_rate=frame.rate,
            format=frame.format.name,
            layout=frame.layout.name,
            time_base=frame.time_base,
        )
        graph.link_nodes(
            source,
            graph.add("aresample", STRETCHING),
            graph.add("aformat", f"sample_fmts=fltp:channel_layouts={self._encoder.layout.name}"),
            graph.add("abuffersink"),
        ).configure()
        return graph

    def _filter(self, frame: av.AudioFrame | None) -> Packets:
        if self._graph is None:
            return
        self._graph.push(frame)
        while True:
            try:
                stretched = self._graph.pull()
            except (av.BlockingIOError, av.EOFError):
                return
            assert isinstance(stretched, av.AudioFrame)
            yield from self._encoder.encode(stretched)
