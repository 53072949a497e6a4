"""Sentences for methods.md on a model's preprocessing, network and training."""

from imaging.config.instantiate import TARGET
from imaging.config.settings import Settings, is_starter
from imaging.evaluation.methods import in_words
from imaging.evaluation.report import counted
from imaging.inference.architectures import CustomNetwork, PlainClassifier, PlainUnet, TimmUnet
from imaging.inference.spec import ModelSpec
from imaging.tasks.protocols import TaskMethods

NORMALISED = {
    "contrast": "standardised to a mean of 0 and a standard deviation of 1",
    "detail": "given as its brightness relative to its mean, with two high-pass channels",
    "weights": "normalised by a fixed mean and standard deviation",
}
BACKBONE_PAPERS = {
    "dinov2": "DINOv2; Oquab et al., 2024",
    "resnet18": "He et al., 2016",
    "resnet50": "He et al., 2016",
}
OPTIMISERS = {
    "adamw": "AdamW (Loshchilov and Hutter, 2019)",
    "adam": "Adam",
    "sgd": "stochastic gradient descent",
}


def preprocessing_sentences(spec: ModelSpec, task: TaskMethods) -> list[str]:
    """Return how an image becomes the network's input."""
    steps = spec.preprocessing
    size = task.size or steps.size
    return [
        task.locating * steps.locate,
        f"Each {'crop' if steps.locate else 'image'} was resized to {size} × {size} pixels, in "
        f"{'colour' if steps.colour else 'grey'}, and {NORMALISED[steps.normalise]}.",
    ]


def network_phrase(spec: ModelSpec) -> str:
    """Return what the network is, to follow "The network was"."""
    network = spec.architecture
    if isinstance(network, CustomNetwork):
        return f"a custom one ({network.config[TARGET]})"
    if isinstance(network, PlainUnet | TimmUnet):
        encoder = f"the encoder {_backbone(network.backbone)} and " if isinstance(network, TimmUnet) else ""
        return (
            f"a U-Net (Ronneberger et al., 2015) with {encoder}decoder widths of {in_words(network.decoder)}"
        )
    head = (
        f"a head with hidden layers of {in_words(network.hidden)} units"
        if network.hidden
        else "a linear head"
    )
    head += f" (dropout {network.dropout:g})" * bool(network.dropout)
    if isinstance(network, PlainClassifier):
        return (
            f"a convolutional network with blocks of {in_words(network.widths)} channels and "
            f"{counted(network.depth, 'convolution')} each, followed by {head}"
        )
    if network.pooling != "centre":
        return f"{_backbone(network.backbone)} with {head}"
    place = f"{-network.stage} from the end" if network.stage < 0 else f"{network.stage + 1}"
    stage = "its last stage" if network.stage == -1 else f"stage {place}"
    # Of other networks only the last stage counts, since their stages differ in width.
    earlier = f", averaged with up to {counted(network.span - 1, 'earlier stage')} of equal width"
    return (
        f"{_backbone(network.backbone)} with {head} on each channel's mean and standard deviation within a "
        f"central disc, taken at {stage}{earlier * (network.span > 1)}"
    )


def _backbone(name: str) -> str:
    papers = [paper for part, paper in BACKBONE_PAPERS.items() if part in name]
    return f"{name} ({'; '.join([*papers, 'timm'])})"


def views_sentence(spec: ModelSpec) -> str:
    """Return the test-time augmentation, or "" if there is none."""
    return f"Each prediction averaged {spec.test_views} flipped or turned views." * (spec.test_views > 1)


def training_sentences(settings: Settings, task: TaskMethods) -> list[str]:
    """Return the first weights, the augmentation, the loss, the optimiser and the choice of epoch."""
    trainer = settings.trainer
    loss = f"a custom loss ({settings.loss_fn[TARGET]})" if settings.loss_fn else task.loss
    penalty = (
        f", plus an L2 penalty on the weights outside the backbone (strength {settings.loss.l2:g} over the "
        "number of training images)"
    )
    extras = [*(each[TARGET] for each in settings.callbacks.values()), *settings.lightning]
    best = trainer.keep == "best"
    return [
        _start(settings),
        _augmentation(settings),
        f"Training minimised {loss}{penalty * bool(settings.loss.l2)}.",
        _optimiser(settings, may_stop=bool(trainer.patience or extras)),
        f"Further callbacks or options of the trainer were used ({in_words(extras)})." * bool(extras),
        f"Training stopped after {counted(trainer.patience, 'epoch')} without a lower validation loss."
        * bool(trainer.patience),
        "The epoch with the lowest validation loss was kept." if best else "The last epoch was kept.",
        (
            "The model was then trained again on its whole training set, validation images included"
            f"{', for the median number of epochs kept' * best}."
        )
        * trainer.refit,
        f"The random seed was {settings.seed} for training and {settings.split.seed} for the splits.",
    ]


def _start(settings: Settings) -> str:
    model = settings.model
    if settings.init_from:
        drawn = is_starter(settings.init_from)
        start = f"The network started from {'a model trained on drawings' if drawn else 'an earlier model'}"
    elif settings.network:
        return "The network started from the weights that its own code gives it."
    elif model.weights or model.pretrained:
        start = "The backbone started from " + (
            "weights from a file" if model.weights else "pretrained weights"
        )
    else:
        start = "The network started from random weights"
    if model.frozen:
        return f"{start}. Only the head was trained, on the frozen backbone's standardised features."
    layers = (
        f"the backbone's last {counted(model.train_last, 'layer')} and all after it"
        if model.train_last
        else "all layers"
    )
    if settings.trainer.head_first and model.kind == "classification" and not settings.network:
        return f"{start}. The head was fitted first, and then {layers} were fine-tuned (Kumar et al., 2022)."
    return f"{start}, and {layers} were trained."


def _augmentation(settings: Settings) -> str:
    augment = settings.augment
    changes = {
        "flips and right-angle turns": augment.flips,
        f"rotation by up to {augment.rotate:g}°": augment.rotate,
        f"zoom by up to {100 * augment.scale:g}%": augment.scale,
        f"shifts of up to {100 * augment.shift:g}%": augment.shift,
        "changes of gamma": augment.gamma,
        "changes of brightness and contrast": augment.contrast,
        "blur": augment.blur,
        "noise": augment.noise,
        "drawn bubbles": augment.bubbles,
        "pasted neighbours": augment.neighbours and settings.separates,
        "drawn oocytes": augment.oocytes and settings.separates,
        "sharpening": augment.sharpen and settings.separates,
        f"a custom transform ({settings.transform.get(TARGET)})": settings.transform,
    }
    used, fixed = in_words(name for name, on in changes.items() if on), settings.model.test_views
    if settings.features_only or not used:
        views = f"The head was trained on {fixed} flipped or turned views of each image."
        return views if settings.model.frozen and fixed > 1 else "No augmentation was applied."
    if settings.model.frozen:
        views = f"{counted(fixed, 'fixed view')} and {counted(augment.views - fixed, 'random view')}"
        return f"Each training image gave {views}, augmented by {used}."
    views = counted(augment.views, "view")
    if least := settings.trainer.min_batches:
        views += f" (more where needed to fill {least} batches)"
    return f"In each epoch, each training image gave {views}, augmented at random by {used}."


def _optimiser(settings: Settings, may_stop: bool) -> str:
    optim, trainer = settings.optim, settings.trainer
    epochs = "at most " * may_stop + counted(trainer.epochs, "epoch")
    if settings.full_batch:
        return f"It ran for {epochs} of full-batch L-BFGS (Liu and Nocedal, 1989)."
    details = [f"a learning rate of {settings.optimizer.get('lr', optim.lr)}"]
    if optim.backbone_lr_factor != 1 and not (settings.network or settings.model.frozen):
        details[0] += f" ({optim.backbone_lr_factor:g} times that in the backbone)"
    if settings.optimizer:
        name = f"a custom optimiser ({settings.optimizer[TARGET]})"
    else:
        name = OPTIMISERS[optim.name]
        details.append(
            f"Nesterov momentum of {optim.momentum:g}" * bool(optim.name == "sgd" and optim.momentum)
        )
        details.append(f"a weight decay of {optim.weight_decay:g}" * bool(optim.weight_decay))
    schedules = {
        "cosine": "a cosine schedule with warm-up",
        "constant": "no schedule",
        "step": f"the rate multiplied by {optim.step_factor:g} every {counted(optim.step_epochs, 'epoch')}",
    }
    details.append(
        f"a custom schedule ({settings.scheduler[TARGET]})"
        if settings.scheduler
        else schedules[optim.schedule]
    )
    return (
        f"It ran for {epochs} of {name} in batches of {trainer.batch_size} images, with {in_words(details)}."
    )
