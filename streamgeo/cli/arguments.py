"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_READING, _DEFAULT_CHAIN = "Reading the source", "The default chain"

Source = Annotated[
    str,
    Argument(
        help="A recording, capture, file, folder or glob; or realsense://, ouster://HOST, "
        "velodyne://, sim://."
    ),
]
Target = Annotated[
    Path,
    Argument(help="A .zarr recording, a file such as scan.ply, a folder, or 'out/{sequence}.pcd'."),
]
Labelled = Annotated[
    list[Path],
    Argument(
        help="A folder with a subfolder for each class, labelled recordings, or scans with "
        "label_2, boxes.csv, .label files or label images."
    ),
]
Classes = Annotated[
    list[str] | None,
    Option(
        "--class",
        metavar="LABEL=NAME",
        help="The class for a label in the files, or ignore. Other labels are counter-examples.",
    ),
]
Field = Annotated[str | None, Option(help="The clouds' field that has each point's label.")]

Device = Annotated[str, Option(help="auto, cpu, cuda or cuda:N.")]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Frames = Annotated[int | None, Option(min=1, help="Stop after this many.")]
Label = Annotated[str | None, Option(help="Give every frame this label, for training.")]
Every = Annotated[int, Option(min=1, help="Use one in so many frames of a recording.")]
Port = Annotated[int, Option(help="The viewer's port on 127.0.0.1.")]
ChainFile = Annotated[
    Path | None, Option("--chain", "-c", help="A TOML file of operators to put frames through.")
]

Voxel = Annotated[
    float | None,
    Option(help="First keep one point a cube of this many metres.", rich_help_panel=_DEFAULT_CHAIN),
]
Objects = Annotated[
    bool,
    Option(
        "--objects",
        help="Label the objects on the ground, and track a LiDAR's.",
        rich_help_panel=_DEFAULT_CHAIN,
    ),
]
Model = Annotated[
    Path | None, Option(help="A model from streamgeo train.", rich_help_panel=_DEFAULT_CHAIN)
]

Topic = Annotated[str | None, Option(help="The topic of a ROS bag.", rich_help_panel=_READING)]
Intrinsics = Annotated[
    str | None,
    Option(help="For depth PNGs: a file, or fx,fy,cx,cy in pixels.", rich_help_panel=_READING),
]
DepthUnit = Annotated[
    float | None,
    Option(help="Metres a step of depth PNGs, if not millimetres.", rich_help_panel=_READING),
]
Settings = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="NAME=VALUE",
        help="Any other option of sg.replay or sg.live, such as speed=1 or reconnect=true.",
        rich_help_panel=_READING,
    ),
]
