"""The commands and their arguments."""

import argparse
from collections.abc import Sequence
from typing import Any

import imaging

DATA = "a table (CSV, TSV, xlsx) or a folder"
MODEL = "a model folder, the run folder that holds it, an exported .onnx file, or starter:cumulus"


def _commands() -> dict[str, argparse.ArgumentParser]:
    commands = {}

    def add(name: str, summary: str, **positionals: str) -> argparse.ArgumentParser:
        parser = commands[name] = argparse.ArgumentParser(
            f"imaging {name}", description=summary, allow_abbrev=False
        )
        for key, text in positionals.items():
            parser.add_argument(key, metavar=key.upper(), help=text)
        if name not in ("cache", "check", "doctor", "export", "figures", "label", "outcome serve"):
            parser.add_argument(
                "--out", metavar="DIR", help="a new or empty folder (default: a new one in runs/)"
            )
        return parser

    add("doctor", "print versions and devices, and check the device against the CPU")
    add("cache", "show the cache of image features, or empty it").add_argument(
        "action", nargs="?", choices=["clear"]
    )
    add("demo", "train, evaluate, export and predict both tasks on drawn images")

    embed = add("embed", "features of unlabelled images, with a map, copies, outliers and a first 50")
    label = add("label", "grade images by keyboard on a local page")
    for parser in embed, label:
        parser.add_argument(
            "rest", nargs="+", metavar="INPUT", help="an image, a folder or a table; or a key=value setting"
        )
        parser.add_argument("--model", help="use this model's features (default: the recipe's backbone)")
        parser.add_argument("--config-dir", metavar="DIR", help="a folder of your own config groups")
    label.add_argument("--out", default="labels.csv", metavar="TABLE", help="(default: labels.csv)")
    label.add_argument("--classes", metavar="A,B,C", help="(default: those of the task)")
    label.add_argument("--grader", metavar="NAME", help="your name, if several people grade")
    label.add_argument("--suggest", action="store_true", help="show the model's guess, and record it")
    label.add_argument(
        "--random-share", type=float, metavar="SHARE", help="of images drawn at random (default: 0.2)"
    )
    label.add_argument("--port", type=int, default=0, help="(default: any free one)")

    def add_settings(parser: argparse.ArgumentParser, example: str) -> None:
        parser.add_argument("rest", nargs="*", metavar="key=value", help=f"settings, such as {example}")
        parser.add_argument("--config-dir", metavar="DIR", help="a folder of your own config groups")
        parser.add_argument(
            "--config", metavar="FILE", help="start from a run's config.yaml, or a YAML file of your own"
        )
        parser.add_argument("--cfg", choices=["job"], help="print the settings and stop")

    for name, summary in {
        "check": "list every problem in a data set",
        "train": "train one model and score it on a held-out test set",
        "cv": "cross-validate, then train a model on all folds",
    }.items():
        parser = add(name, summary, data=DATA)
        add_settings(parser, "task=cumulus or seed=1")
        if name != "check":
            parser.add_argument(
                "-m", "--multirun", action="store_true", help="sweep over values such as loss.l2=3,12"
            )
    parser = add("compare", "a leaderboard and statistics over runs")
    parser.add_argument("rest", nargs="+", metavar="RUN", help="a run or a sweep")
    parser.add_argument("--by", metavar="MEASURE", help="the column of leaderboard.csv to rank by")
    parser = add("ensemble", "join fold or seed models into one model")
    parser.add_argument(
        "rest", nargs="+", metavar="MODEL", help="a model, a run, or a cv run with keep_folds=true"
    )
    parser = add("evaluate", "score a model on other labelled data", model=MODEL, data=DATA)
    parser.add_argument("rest", nargs="*", metavar="columns.KEY=NAME", help="which columns to use")
    parser.add_argument(
        "--other-patients", action="store_true", help="ids equal to training patients' are other people"
    )
    parser = add("predict", "apply a model to images", model=MODEL)
    parser.add_argument("rest", nargs="+", metavar="INPUT", help="an image, a folder or a table")
    parser.add_argument(
        "--rois", action="store_true", help="also write ImageJ outlines, to correct and train on"
    )
    parser.add_argument(
        "--combine", metavar="COLUMN", help="also make one prediction from the focal planes that share it"
    )
    parser = add(
        "explain", "saliency maps, and a map of a classifier's features", model="a classifier's folder"
    )
    parser.add_argument("rest", nargs="+", metavar="INPUT", help="an image, a folder or a table")
    parser.add_argument(
        "--maps", type=int, default=20, metavar="N", help="how many saliency maps (default: 20)"
    )
    parser = add(
        "export",
        "write a model as one file for other tools",
        model="a model folder, a run folder or a starter",
    )
    parser.add_argument(
        "--out", metavar="FILE", help="FILE.onnx, or FILE.zip for a bioimage.io package of a segmenter"
    )
    parser.add_argument(
        "--check",
        nargs="+",
        default=[],
        metavar="INPUT",
        help="your own images to check the export on as well",
    )
    add("figures", "write each figure of a report as a PDF", run="a folder with a report.html")
    parser = add("expansion", "measure cumulus expansion from before and after images")
    parser.add_argument(
        "model",
        nargs="?",
        metavar="MODEL",
        help="a segmenter, or starter:cumulus; leave it out to use existing masks",
    )
    parser.add_argument("pairs", metavar="PAIRS", help="a table, or a folder with before/ and after/")
    parser.add_argument("--zona", metavar="LABEL", help="the zona's name or value in masks of structures")
    parser.add_argument("--control", metavar="NAME", help="the control treatment (default: found by name)")
    for option, text in {
        "--treatment": "the treatment",
        "--dish": "the dish, or none if each complex was matured alone",
        "--replicate": "the replicate, or none",
        "--group": "the patient or donor, or none",
    }.items():
        parser.add_argument(option, metavar="COLUMN", help=f"{text} (default: found by name)")
    parser = add("agreement", "agreement between and within observers", table="their ratings")
    for option, text in {
        "--missing": "codes for unknown, such as 9,ND",
        "--not-missing": "true ratings that look like such codes",
        "--grades": "grades in order, such as poor,fair,good",
    }.items():
        parser.add_argument(option, action="append", metavar="[METHOD=]A,B", help=text)
    parser.add_argument(
        "--group", metavar="COLUMN", help="the patient or donor, or none (default: found by name)"
    )
    parser = add("frames", "take the frame at a given hour from time-lapse videos")
    parser.add_argument(
        "rest",
        nargs="+",
        metavar="VIDEO",
        help="a video, a TIFF time stack, a folder of frames, or a folder of those",
    )
    parser.add_argument(
        "--at", default="113", metavar="HOURS", help="after insemination; several as 26,44,113 (default: 113)"
    )
    parser.add_argument(
        "--start", type=float, metavar="HOURS", help="of the first frame, where there are no timestamps"
    )
    parser.add_argument("--interval", metavar="TIME", help="between frames, such as 15min; goes with --start")
    parser.add_argument(
        "--times", metavar="TABLE", help="each frame's time: columns frame, hours and perhaps video"
    )
    parser.add_argument("--tolerance", type=float, metavar="HOURS", help="how far from --at a frame may be")
    parser = add("outcome fit", "fit and compare outcome models on a clinical table", data="the table")
    parser.add_argument("--target", metavar="COLUMN", help="the outcome to predict")
    add_settings(parser, "experiment=qiu")
    parser = add(
        "outcome predict", "apply an outcome model to a table", model="an outcome run", data="the table"
    )
    parser.add_argument("rest", nargs="*", metavar="key=value", help="images.… and table.… settings")
    parser = add(
        "outcome evaluate",
        "score an outcome model on another table",
        model="an outcome run",
        data="a table with known outcomes",
    )
    parser.add_argument("--target", metavar="COLUMN", help="the outcome, if it has another name here")
    parser.add_argument("rest", nargs="*", metavar="key=value", help="settings, such as subgroups=Clinic")
    parser = add("outcome serve", "open an outcome model as a local calculator", model="an outcome run")
    parser.add_argument("--host", default="127.0.0.1", help="(default: this computer only)")
    parser.add_argument("--port", type=int, default=8000, help="(default: 8000)")
    parser = add("graph", "infer a dependency graph of clinical variables", data="the table")
    parser.add_argument("--columns", metavar="A,B,C", help="the variables")
    add_settings(parser, "tiers='Age,AMH; Eggs,MII'")

    def add_to(names: str, option: str, metavar: str, text: str, **more: Any) -> None:
        for name in names.split():
            commands[name].add_argument(option, metavar=metavar, help=text, default=argparse.SUPPRESS, **more)

    applying, reading = "evaluate predict explain expansion", "check train cv evaluate predict explain"
    applying, reading = f"{applying} embed label", f"{reading} embed label"
    add_to(f"{applying} doctor", "--device", "NAME", "auto (default), cpu, cuda, cuda:N or mps")
    add_to(
        f"{applying} export check train cv",
        "--trust",
        "TARGET",
        "let a model or --config run this class",
        action="append",
    )
    add_to(reading, "--images", "DIR", "the folder that holds a table's images")
    add_to(f"{reading} expansion frames", "--channel", "NAME", "the bright-field channel, by name or number")
    add_to(f"{reading} expansion", "--um-per-px", "SIZE", "micrometres per pixel of all images", type=float)
    return commands


def parse(words: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """Return the command's name and its arguments. Exits for --help, --version and usage errors."""
    commands = _commands()
    parser = argparse.ArgumentParser(
        "imaging",
        usage="imaging COMMAND [-h] …",
        description="Train and apply embryo classifiers and cumulus segmenters. For research only.",
        epilog="commands:\n"
        + "\n".join(f"  {name:17} {each.description}" for name, each in commands.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"imaging {imaging.__version__}")
    parser.add_argument("command", choices=commands, metavar="COMMAND", help=argparse.SUPPRESS)
    if " ".join(words[:2]) in commands:
        words = [" ".join(words[:2]), *words[2:]]
    name = parser.parse_args(words[:1] or ["--help"]).command
    # Not subparsers, which cannot take key=value words on both sides of an option.
    return name, vars(commands[name].parse_intermixed_args(words[1:]))
