"""The formats that motion can be written in. Light to import, so that `--help` can list them."""

from cvtool.formats.registry import ANY_MEDIA, MOVIE_SUFFIXES, Format, Layout

MOTION_FORMATS = {
    "jsonl": Format("cvtool.formats.motion.jsonl:FrameLinesWriter", suffixes=(".jsonl",)),
    "csv": Format("cvtool.formats.motion.csv:VectorRowsWriter", suffixes=(".csv",)),
    "npz": Format(
        "cvtool.formats.motion.npz:VectorsWriter", Layout.FILE_PER_INPUT, (".npz",), ending=r"\.npz"
    ),
    "grid": Format("cvtool.formats.motion.npz:GridWriter", Layout.FILE_PER_INPUT, (".npz",), ending=r"\.npz"),
    "mv-extractor": Format("cvtool.formats.motion.mv_extractor:MvExtractorWriter", Layout.FOLDER),
    "overlay": Format(
        "cvtool.formats.motion.overlay:MotionOverlayWriter",
        Layout.FILE_PER_INPUT,
        MOVIE_SUFFIXES,
        ending=ANY_MEDIA,
    ),
    "events": Format("cvtool.formats.motion.events:EventsWriter"),
}
