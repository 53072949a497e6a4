"""Runs imaging and its alternatives in turn, and prints a table. Uses a CUDA GPU if there is one."""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import inputs
import pandas as pd
from timing import GPU, Timed, alternative, called, ours, show, timed, with_gpu_load

from imaging.data.synthetic import write_embryos

ROWS = "start cv segmenter sweep resnext finetune predict expansion commands scale".split()  # noqa: SIM905
GRID = {"model.hidden": ["[]", "[64]"], "loss.coarse": ["0", "4"], "optim.lr": ["0.3", "0.6", "1"]}
DECODE = "import cv2, glob, sys; [cv2.imread(path).shape for path in glob.glob(sys.argv[1] + '/*/*.png')]"


@dataclass
class Benchmarks:
    embryos: Path
    complexes: Path
    work: Path
    images: int
    separate: int
    release: Path | None  # the Python of an earlier release

    def train(self, name: str, *words: object, **options: Any) -> Timed:
        result = ours(*words, "--out", self.work / name, **options)
        metrics = json.loads((self.work / name / "metrics.json").read_bytes())
        if "dice" in metrics:
            return replace(result, figures={"Dice": metrics["dice"]["value"]})
        levels = {"5-class": "fine", "2-class": "coarse"}
        return replace(
            result, figures={key: metrics[level]["accuracy"]["value"] for key, level in levels.items()}
        )

    @cached_property
    def classifier(self) -> Timed:
        return self.train("classifier", "cv", self.embryos, cache=self.work / "cache")

    def beside_release(self, name: str, *words: object) -> None:
        """Time a training command at the machine's best precision and in float32."""
        for precision in ("auto", "full"):
            title, setting = f"{name}, precision {precision}", f"trainer.precision={precision}"
            earlier = self.release and self.train(f"{title}, earlier", *words, setting, python=self.release)
            if earlier:
                show(f"{title}, earlier release", earlier)
            show(title, self.train(title, *words, setting), earlier)

    @cached_property
    def outliner(self) -> Timed:
        table = inputs.first_fold_as_test(self.complexes, self.work / "masks.csv")
        return self.train("outliner", "train", table, "task=cumulus", "trainer.epochs=3")

    def start(self) -> None:
        for name, words, status in (("--help", ["--help"], 0), ("A usage error", ["train"], 2)):
            show(
                name, sorted((ours(*words, status=status) for _ in range(5)), key=lambda run: run.seconds)[2]
            )

    def cv(self) -> None:
        show("fastai", fastai := alternative("fastai_cv", self.embryos))
        show("cv", self.classifier, fastai)
        again = self.train("again", "cv", self.embryos, "seed=1", cache=self.work / "cache")
        show("cv again, with cached features", again, self.classifier)
        show("cv experiment=fast", self.train("fast", "cv", self.embryos, "experiment=fast"), fastai)

    def segmenter(self) -> None:
        mine = self.outliner
        show("Plain U-Net", plain := alternative("plain_unet", self.work / "masks.csv"))
        show("train task=cumulus trainer.epochs=3", mine, plain)
        self.beside_release("cv task=cumulus", "cv", self.complexes, "task=cumulus")

    def resnext(self) -> None:
        self.beside_release("cv model=resnext50", "cv", self.embryos, "model=resnext50")

    def sweep(self) -> None:
        trials = list(product(*([f"{key}={value}" for value in values] for key, values in GRID.items())))
        runs = [
            self.train(
                f"alone-{number}", "train", self.embryos, *trials[number * len(trials) // self.separate]
            )
            for number in range(self.separate)
        ]
        seconds = (
            len(trials) * statistics.mean(each)
            for each in zip(*((run.seconds, run.cpu_seconds) for run in runs), strict=True)
        )
        alone = Timed(*seconds, max(run.peak_mb for run in runs))
        show(f"{len(trials)} separate runs, {len(runs)} of them timed", alone)
        words = (f"{key}={','.join(values)}" for key, values in GRID.items())
        show("train -m", self.train("sweep", "train", self.embryos, "-m", *words), alone)

    def finetune(self) -> None:
        count, epochs = (240, 100) if GPU else (128, 3)
        table = inputs.large_embryos(self.embryos, self.work / "large", count)
        for model, backbone in (("xception", "legacy_xception"), ("resnext50", "resnext50_32x4d")):
            show(f"{model}: bare loop", alternative("plain_finetune", table, backbone, epochs, "bare"))
            show(f"{model}: plain script", plain := alternative("plain_finetune", table, backbone, epochs))
            words = [f"model={model}", "model.pretrained=false", f"trainer.epochs={epochs}"]
            words += [
                "model.size=210",
                "model.pooling=native",
            ]  # the whole network, as the plain script has it
            words += ["+loggers.CSVLogger={}", "--out", str(self.work / model)]
            result = with_gpu_load(partial(ours, "train", table, *words))
            seconds = pd.read_csv(next((self.work / model).glob("logs/**/metrics.csv"))).seconds[1:].mean()
            result.figures["images/s"] = count / seconds
            show(f"{model}: train", result, plain)

    def predict(self) -> None:
        _, run = self.classifier, self.work / "classifier"
        show("export of the classifier", ours("export", run, "--out", self.work / "model.onnx"))
        if self.release:
            self.train("earlier", "train", self.embryos, python=self.release)
        for count in (1, self.images):
            folder = inputs.copies(self.embryos, self.work / f"images-{count}", count)
            plain = alternative("plain_predict", run / "model", folder, self.work / "plain.csv")
            show(f"Eager script, {count} images", plain)
            if self.release:
                words = "predict", self.work / "earlier", folder, "--out", self.work / f"earlier-{count}"
                show(f"predict, {count} images, earlier release", ours(*words, python=self.release), plain)
            for name, model in (("folder", run), ("export", self.work / "model.onnx")):
                result = ours("predict", model, folder, "--out", self.work / f"{name}-{count}")
                show(f"predict, {count} images, from the {name}", result, plain)

    def expansion(self) -> None:
        _, model = self.outliner, self.work / "outliner"
        for count in (50, 250):
            pairs = inputs.large_pairs(self.complexes, self.work / f"pairs-{count}", count)
            decoding = timed(sys.executable, "-c", DECODE, pairs)
            show(f"Decoding {2 * count} frames on one core", decoding)
            show("expansion", ours("expansion", model, pairs, "--out", f"{pairs}-command"), decoding)
            show(
                "imaging.expansion()", called("expansion", model, pairs, out=Path(f"{pairs}-call")), decoding
            )

    def commands(self) -> None:
        """On small and large inputs, each with its report, as a command and from Python."""
        work, _ = self.work, (self.classifier, self.outliner)
        classifier, outliner = work / "classifier", work / "outliner"
        few, many = (inputs.copies(self.embryos, work / f"copies-{count}", count) for count in (1, 50))
        one, forty = (inputs.large_complexes(self.complexes, work / f"frames-{n}", n) for n in (1, 40))
        jobs: dict[str, tuple[object, ...]] = {
            "cv experiment=fast": (self.embryos, "experiment=fast"),
            "compare, two runs": (classifier, work / "job-0"),
            "predict, 1 embryo": (classifier, few),
            "predict, 50 embryos": (classifier, many),
            "predict, 1 large frame": (outliner, one / "images"),
            "predict, 40 large frames": (outliner, forty / "images"),
            "train on 40 large frames, one epoch": (forty, "task=cumulus", "trainer.epochs=1"),
            "evaluate, 40 drawn embryos": (classifier, write_embryos(work / "drawn-40", 40)),
            "evaluate, 400 drawn embryos": (classifier, write_embryos(work / "drawn-400", 400)),
            "frames, 1 video": (inputs.videos(work / "videos-1", 1),),
            "frames, 12 videos": (inputs.videos(work / "videos-12", 12),),
            "explain, 1 embryo": (classifier, few),
            "agreement, 50 subjects": (inputs.ratings(work / "few.csv", 50),),
            "agreement, 5,000 subjects": (inputs.ratings(work / "many.csv", 5000),),
        }
        for number, (name, words) in enumerate(jobs.items()):
            command = name.split()[0].rstrip(",")
            show(name, ours(command, *words, "--out", work / f"job-{number}"))
            show("The same from Python", called(command, *words, out=work / f"call-{number}"))

    def scale(self) -> None:
        """With a tiny backbone, so that all around the network shows."""
        tiny = [
            "model=resnet18",
            "model.backbone=test_resnet",
            "model.pretrained=false",
            "model.locate=false",
            "trainer.epochs=1",
        ]
        frozen = ["model.size=42", "model.stage=1", "model.locate=false"]
        for count in (2_500, 25_000):
            table, run = inputs.blotches(self.work / f"many-{count}", count), self.work / f"run-{count}"
            show(f"check, {count:,} images", ours("check", table))
            show(f"train, one epoch, {count:,} images", ours("train", table, *tiny, "--out", run))
            show(f"train, frozen, {count:,} images", ours("train", table, *frozen, "--out", f"{run}-frozen"))
            show(
                f"predict, {count:,} images", ours("predict", run, table, "--out", self.work / f"all-{count}")
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("embryos", type=Path, help="a table with image, label (1 to 5) and fold")
    parser.add_argument("complexes", type=Path, help="a table of 256×192 frames with image, masks and fold")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--images", type=int, default=1000, help="to predict")
    parser.add_argument(
        "--separate", type=int, default=12, help="how many of the sweep's trials to time alone"
    )
    parser.add_argument(
        "--release", type=Path, metavar="PYTHON", help="of an earlier release, to time beside"
    )
    options = parser.parse_args()
    print("| Command | Seconds, CPU seconds | Speed-up in each | Peak MB | |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        benchmarks = Benchmarks(
            options.embryos, options.complexes, Path(work), options.images, options.separate, options.release
        )
        for row in options.rows:
            getattr(benchmarks, row)()


if __name__ == "__main__":
    main()
