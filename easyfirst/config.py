"""Every setting of a run, declared once, and how YAML files and `key=value` arguments fill them."""

from __future__ import annotations

import json
import math
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from easyfirst.errors import UserError, unknown
from easyfirst.io import read_yaml
from easyfirst.model_args import PREFIX, argument_keys

SCRIPTS = (Path(__file__).parent / "flat" / "train.py").resolve().parent  # the checkout, or the wheel's flat/
CONFIGS = SCRIPTS / "configs"
FLOOR = "nearest"  # the model that trains nothing
CORRECTED = ("vanilla", "xl", "xlrg")  # the models whose first form differed from their released programs


def key(default: Any, doc: str, *choices: str, low: float = 0, below: float = math.inf) -> Any:
    return field(default=default, metadata={"doc": doc, "choices": choices, "low": low, "below": below})


def added_key(default: Any, doc: str, *choices: str, low: float = 0, below: float = math.inf) -> Any:
    """A key that the first release lacked. It is keyword-only, so that the others keep their positions."""
    return field(default=default, metadata=key(default, doc, *choices, low=low, below=below).metadata, kw_only=True)


def offered_key(default: str, doc: str, added: bool = False) -> Any:
    """A key whose choices are declared beside their code, and given here through `offer`."""
    return field(default=default, metadata={"doc": doc, "choices": [], "offered": True}, kw_only=added)


@dataclass(frozen=True)
class Config:
    """A run's identity leaves out values that equal these defaults, so a default must never change."""

    # Where and how a run happens. These keys are no part of its identity.
    data: str = key("", "The prepared dataset.")
    out: str = key("", "The run's folder. By default one under `runs`, named for the run's identity.")
    runs: str = key("runs", "Where runs, their teachers and cached difficulties are kept.")
    device: str = key("auto", "`auto` (CUDA when present), `cpu`, `cuda` or `cuda:N`.")
    threads: int = key(0, "CPU threads; 0 leaves the choice to torch.", below=1025)
    cpu_products: str = added_key("auto", "The library for a CPU's float32 products.", "auto", "default", "onednn")
    splits: tuple[str, ...] = key(("val", "test"), "The splits to decode and score after training.", "val", "test")
    checkpoint_seconds: float = key(120.0, "Time between saves of the last checkpoint.")
    deterministic: bool = added_key(False, "On CUDA, use only kernels that repeat exactly, which is slower.")
    tensorboard: bool = added_key(False, "Also write the log for TensorBoard, in the run's folder.")

    # Data
    seed: int = key(0, "Seeds the weights, draws, noise and dropout.", below=2**32)
    subset: int = key(0, "Train on this many items; 0 is all. Smaller subsets lie inside larger ones.")
    subset_seed: int = key(0, "Seeds the order from which subsets are cut.", below=2**53)
    held_out_after: int = key(0, "The largest subset. The items after it are the held-out set.")
    held_out: bool = key(False, "Train on the held-out set.")
    min_count: int = key(5, "A word needs this many occurrences in the training subset.", low=1)
    max_words: int = key(16, "Training captions are cut to this many words.", low=1)
    standardise: bool = key(False, "Centre the features and divide them by one overall deviation.")
    speech_bag: int = added_key(
        0, "Speech alone: a row marks which of this many commonest caption words were said; 0 is the stored hashes."
    )
    frame_stride: int = key(1, "Poses: use every nth frame.", low=1)
    max_events: int = key(6, "Videos: train on each one's first events.", low=1)
    max_events_decoded: int = key(16, "Videos: describe each one's first events.", low=1)

    # Model
    model: str = key(
        "lstm",
        "Images: `lstm`, `every_step`, `language_model`. Poses: `gru`, `text`. "
        "Videos: `vltint`, `speech_vltint`, `vanilla`, `xl`, `xlrg`, `mart`, `memory_transformer`, `pdvc`, `adv_inf`, "
        "`gvd`. Any data: `nearest`, the floor. "
        "Your own: `package.module:Class`.",
    )
    model_args: tuple[tuple[str, str], ...] = added_key(  # each name, with its value as JSON
        (), "Your own model's arguments: a mapping, or one at a time as `model_args.NAME`."
    )
    start_from: str = added_key("", "A run, or its checkpoint, whose weights and words this run starts with.")
    width: int = key(512, "Hidden width.", low=2, below=8193)
    layers: int = key(2, "Layers, in the pose and video models.", low=1, below=129)
    dropout: float = key(0.5, "The rate when there is no dropout ramp.", below=1)
    scheduled_sampling: float = key(0.25, "LSTM: the highest chance of reading its own word; 0 is off.", below=1)
    heads: int = key(12, "Videos: attention heads.", low=1)
    word_width: int = key(512, "Videos: width of the word table.", low=1, below=8193)
    word_vectors: str = key("", "Videos: start the word table from GloVe text, or an .npz of `words` and `vectors`.")
    video_slots: int = key(
        100,
        "Videos: slots for an event's rows, CLS and SEP. `memory_transformer`, `pdvc`, `gvd`: the whole video's rows.",
        low=3,
        below=10_001,
    )
    unigram_bias: bool = added_key(False, "Start the output's bias at the logarithms of the tokens' frequencies.")
    mish: bool = key(False, "Videos: Mish in place of every ReLU and GELU.")
    label_smoothing: float = key(0.1, "The target's mass on wrong words. Not in every model.", below=1)
    unlikelihood: float = key(0.1, "Videos: weight of the penalty on repeating a word.")
    vl_weight: float = key(1.0, "VLTinT: weight of the VL loss.")
    hard_selection: bool = key(False, "VLTinT: HAM's hard selection.")
    share_word_dropout: bool = key(True, "VLTinT: a scene word's occurrences in a batch share a dropout mask (faster).")
    speedups: bool = added_key(True, "LSTM, GRU and VLTinT: false runs the plain, padded form, which is slower.")
    scene_words: bool = added_key(True, "VLTinT: pool the dataset's scene words, if it has any.")
    memory_events: int = added_key(0, "VLTinT: how many earlier events a slot remembers; 0 is all.")
    speech_words: int = added_key(100, "`speech_vltint`: read each event's first spoken words.", low=1, below=2001)
    speech_min_count: int = added_key(
        3, "`speech_vltint`: a word of the speech alone needs this many occurrences.", low=1
    )
    corrected: bool = added_key(True, "`vanilla`, `xl`, `xlrg`: false is their first form, to go on with an older run.")
    motion_width: int = added_key(0, "`adv_inf`, `gvd`: how many of the features' last columns are motion.")
    context_epochs: int = added_key(10, "`adv_inf`: the epochs before it reads its state from the event before.")
    language_model: str = added_key("distilbert/distilgpt2", "`language_model`: a causal model's hub name, or folder.")
    prefix_length: int = added_key(2, "`language_model`: the vectors that stand for the image.", low=1, below=257)
    nearest_items: int = added_key(
        30, "`nearest`: k, the training scenes whose captions are candidates.", low=1, below=1001
    )

    # Training
    epochs: int = key(
        30, "An epoch is the steps that one plain pass over the training items takes.", low=1, below=1_000_001
    )
    extends: tuple[str, ...] = added_key((), "Go on from the end of the same run with this many `epochs`.")
    batch_size: int = key(10, "Items in a batch.", low=1)
    captions_per_item: int = key(5, "Images and poses: captions drawn for each item.", low=1, below=1001)
    lr: float = key(5e-4, "AdamW's learning rate.")
    lr_schedule: str = key("step", "How the rate falls.", "step", "linear", "cosine", "constant", "inverse_root")
    lr_decay: float = key(0.8, "`step`: the factor.")
    lr_decay_epochs: int = key(3, "`step`: the epochs between decays.", low=1)
    lr_decay_delay: int = added_key(0, "`step`: every decay comes this many epochs later.")
    warmup: float = key(0.0, "The share of the steps over which the rate rises from 0.", below=1)
    beta2: float = key(0.999, "AdamW's second-moment decay.", below=1)
    adam_eps: float = key(1e-8, "AdamW's epsilon.")
    weight_decay: float = key(0.0, "Decoupled decay, except on biases and on LN gains outside Proj.")
    clip_value: float = key(0.1, "Clamp each gradient element to this; 0 is off.")
    clip_norm: float = key(0.0, "Clip the global gradient norm to this; 0 is off.")
    ema: float = key(0.0, "Decay of the averaged weights that are validated and kept; 0 is off.", below=1)
    precision: str = key(
        "auto", "Of training steps; `auto` is TF32 on CUDA, and float32 on a CPU.", "auto", "float32", "tf32", "bf16"
    )
    validate_steps: int = key(0, "Steps between validations; 0 is once an epoch.")
    select_on: str = key("cider", "The greedy validation score that picks the checkpoint.", "cider", "bleu4", "bleu1")
    patience: int = key(0, "Stop after this many validations without a better score; 0 never stops.")
    patience_from_peak: bool = key(False, "Count patience from the epoch at which ramps peak, with or without ramps.")

    # A second stage
    second_stage: str = offered_key("none", "Go on from the run's best weights, with another loss.", added=True)
    second_epochs: int = added_key(10, "Its length.", low=1, below=1_000_001)
    second_lr: float = added_key(1e-5, "Its learning rate, which is constant for `self_critical`.")
    second_batch_size: int = added_key(0, "Its items in a batch; 0 is `batch_size`.")
    likelihood_weight: float = added_key(0.1, "`self_critical`: weight of the usual loss, beside the reward's 2.")
    rarity_weight: float = added_key(0.0, "`self_critical`: weight of the reward for rare 4-grams.")

    # Curriculum over sentences or words
    difficulty: str = offered_key("none", "What makes an example hard.")
    level: str = key("word", "Weight words, or sample sentences.", "word", "sentence")
    selection: str = offered_key("hard", "Keep or stress the easy share, or weight by the teacher's probability.")
    reverse: bool = key(False, "The control that puts hard examples first.")
    teacher: str = key("self", "`loss`: what the teacher trains on.", "self", "held", "whole")
    soft_sentences: str = key(
        "per_token", "Soft weights from the geometric mean, or the paper's product.", "per_token", "literal"
    )
    assignment: int = key(0, "`random`: which assignment of scores, for this seed.", below=2**53)
    easy_share: float = key(0.5, "The easy share at the start.", low=0.01, below=1)
    pacing: str = offered_key("two_stage", "How the easy share grows during stage 1.")
    stage1_epochs: float = key(0.0, "Length of stage 1; 0 is five epochs, or a sixth of a run of under 30.")
    plateau: int = key(0, "End stage 1 after this many logged stretches without a lower loss; 0 is off.")
    double_batch: bool = key(True, "Double the batch in stage 1 of hard two-stage word curricula.")
    norms: str = key("data/concreteness", "`norms`: the human ratings (txt, csv or xlsx), or their folder.")
    neighbours: int = key(50, "`concreteness`: k.", low=1)
    neighbour_search: str = key(
        "auto", "`concreteness`: `auto` is exact up to 200,000 scenes.", "auto", "exact", "annoy"
    )
    neighbour_vectors: str = key(
        "features", "`concreteness`: stored features, or the vanilla model's.", "features", "model"
    )
    concreteness_min_count: int = key(1, "`concreteness`: words of fewer scenes are hard.", low=1)

    # Curriculum over noise and dropout
    noise: str = key("none", "Gaussian noise on the features.", "none", "ramp", "fixed")
    noise_max: float = key(0.3, "Its deviation at the peak, or throughout.")
    noise_units: str = key("deviation", "Relative to the features' deviation, or as given.", "deviation", "absolute")
    dropout_ramp: bool = key(False, "Ramp every dropout site from 0 to `dropout_max`.")
    dropout_max: float = key(0.25, "The rate at the peak.", below=1)
    ramp_epochs: float = key(0.0, "When the ramps peak; 0 is epoch 25, or halfway through a run of under 50.")

    # Evaluation
    beam: int = key(10, "Images and poses: beam size. `adv_inf`: the sentences drawn. 1 is greedy.", low=1, below=1001)
    max_length: int = key(20, "The most tokens to generate.", low=1, below=1001)
    image_gain: float = added_key(1.0, "`every_step`: decoding multiplies the projected image by this.", below=100)
    repeat_penalty: float = added_key(0.0, "VLTinT: taken off the logit of a word that the sentence already has.")
    length_pull: float = added_key(0.0, "VLTinT: the end token's logit gains this for each word beyond `usual_words`.")
    usual_words: float = added_key(0.0, "VLTinT: the length to which `length_pull` draws sentences, from both sides.")
    retrieval: bool = key(False, "Images and poses: measure Hit@20 and mean rank.")
    mixture_components: int = key(8, "Gaussians in retrieval's model of P(scene).", low=1, below=1001)
    recall: bool = key(False, "Measure verb, noun and pair recall.")
    scene_use: bool = added_key(False, "Images and poses: measure how the words' losses rise when scenes are swapped.")
    opposites: tuple[str, ...] = key((), "Word pairs such as `left/right`, whose output vectors' cosine is measured.")

    def __post_init__(self) -> None:
        if not all(epochs.isdecimal() and int(epochs) for epochs in self.extends):
            raise UserError(f"extends takes the shorter run's number of epochs, not {','.join(self.extends)!r}.")
        lengths = [*map(int, self.extends), self.epochs]
        problems = {
            f"an extended run needs more epochs than it had: {' then '.join(map(str, lengths))} does not rise": (
                lengths != sorted(set(lengths))
            ),
            "selection=soft weights by a teacher's probability: it needs difficulty=loss, without reverse or pacing": (
                self.selection == "soft" and (self.difficulty != "loss" or self.reverse or self.pacing != "two_stage")
            ),
            "difficulty=self_paced needs level=word, without reverse": (
                self.difficulty == "self_paced" and (self.level != "word" or self.reverse)
            ),
            "reverse=true needs a difficulty to reverse": self.reverse and self.difficulty == "none",
            "the held-out set needs held_out_after, no smaller than subset, which must not be 0": (
                (self.held_out and not self.held_out_after)
                or (self.difficulty == "loss" and self.teacher == "held" and not 0 < self.subset <= self.held_out_after)
            ),
            "lr_schedule=inverse_root falls from the end of the warm-up, so it needs a warmup above 0": (
                self.lr_schedule == "inverse_root" and not self.warmup
            ),
            "stage1_epochs must be below epochs": self.stage1_epochs >= self.first_epochs,
            "width must be even": self.width % 2,
            "each of opposites must be two words and a slash, as in left/right": (
                any(pair.count("/") != 1 for pair in self.opposites)
            ),
        }
        problem = next((text for text, found in problems.items() if found), None)
        if problem:
            raise UserError(f"{problem}.")

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Config:
        """From `checked` values, among which each of the model's own arguments is a key."""
        own = {name: value for name, value in values.items() if name.startswith(PREFIX)}
        arguments = tuple(sorted((name.removeprefix(PREFIX), json.dumps(own[name], sort_keys=True)) for name in own))
        return cls(**{name: value for name, value in values.items() if name not in own}, model_args=arguments)

    @classmethod
    def stored(cls, values: Mapping[str, Any], where: object) -> Config:
        """From a run's own record. One that lacks the key `corrected` is from before the correction."""
        known = checked(values, where)
        return cls.of({"corrected": known.get("model") not in CORRECTED} | known)

    @property
    def first_epochs(self) -> int:
        """The length before any extension. The curriculum's schedule stays that of this length."""
        return int(self.extends[0]) if self.extends else self.epochs

    def shorter(self) -> Config | None:
        """The run that this one extends."""
        if not self.extends or self.first_stage():
            return None
        return replace(self, epochs=int(self.extends[-1]), extends=self.extends[:-1], out="", splits=())

    def first_stage(self) -> Config | None:
        """The run from whose best weights this one's second stage starts."""
        if self.second_stage == "none" or self.model == FLOOR:
            return None
        beam = Config.beam if self.second_stage == "discriminators" else self.beam  # without them it is greedy
        return replace(self, second_stage="none", beam=beam, out="", splits=())

    def own_stage(self) -> Config:
        """How this run itself trains. A second stage has its own length and rate, and no curriculum."""
        if not self.first_stage():
            return self
        rewarded = self.second_stage == "self_critical"
        return replace(
            self.vanilla(),
            epochs=self.second_epochs,
            extends=(),
            batch_size=self.second_batch_size or self.batch_size,
            lr=self.second_lr,
            beta2=Config.beta2,
            adam_eps=Config.adam_eps,
            lr_schedule="constant" if rewarded else "step",
            warmup=0.0,
            dropout=self.dropout_max if self.dropout_ramp else self.dropout,
            patience=self.patience * rewarded,  # greedy validation cannot see discriminators
            ema=self.ema * rewarded,
        )

    @property
    def stage1(self) -> float:
        """Stage 1's length in epochs."""
        return self.stage1_epochs or min(5, self.first_epochs / 6)

    @property
    def peak(self) -> float:
        """The epoch at which the ramps peak."""
        return self.ramp_epochs or min(25, self.first_epochs / 2)

    def steps_per_epoch(self, items: int) -> int:
        return math.ceil(items / self.batch_size)

    def plain(self) -> dict[str, Any]:
        values = {name: list(value) if isinstance(value, tuple) else value for name, value in asdict(self).items()}
        return values | {"model_args": {name: json.loads(value) for name, value in self.model_args}}

    def vanilla(self) -> Config:
        """The same run without any curriculum."""
        return replace(self, **{name: getattr(Config, name) for name in CURRICULUM_KEYS})

    def floor(self) -> Config:
        """The run of `nearest` on the same items. It takes no key of a model or its training."""
        kept = [*PLACES, "subset", "subset_seed", "held_out", "max_events_decoded", "recall", "nearest_items"]
        if self.held_out:
            kept.append("held_out_after")
        everything = Config(
            model=FLOOR, min_count=1, max_words=60, max_events=1000, speech_min_count=1, speech_words=2000
        )
        return replace(everything, **{name: getattr(self, name) for name in kept})

    def settings(self) -> dict[str, Any]:
        """The values that can change the result and differ from their defaults."""
        if self.model == FLOOR and self != self.floor():
            return self.floor().settings()
        ignored = PLACES + [n for n, used in self._conditional().items() if not used]
        found = {n: v for n, v in self.plain().items() if n not in ignored and getattr(self, n) != KEYS[n].default}
        return found | ({"corrected": True} if self.corrected and self.model in CORRECTED else {})

    def _conditional(self) -> dict[str, bool]:
        learned = ("neighbours", "neighbour_search", "neighbour_vectors", "concreteness_min_count")
        shaping = ("level", "easy_share", "pacing", "plateau", "double_batch")
        return {
            **dict.fromkeys(shaping, self.difficulty != "none"),
            "norms": self.difficulty == "norms",
            **dict.fromkeys(learned, self.difficulty == "concreteness"),
            **dict.fromkeys(("noise_max", "noise_units"), self.noise != "none"),
            "dropout_max": self.dropout_ramp,
            **dict.fromkeys(("second_epochs", "second_lr", "second_batch_size"), self.second_stage != "none"),
            **dict.fromkeys(("likelihood_weight", "rarity_weight"), self.second_stage == "self_critical"),
            "corrected": False,  # older runs lack the key, so it is the corrected form that `settings` marks
            "precision": self.precision != "float32",  # which is `auto` on a CPU, and was once the default
        }

    def teacher_config(self) -> Config | None:
        """The run from which this one's difficulties come."""
        if self.model == FLOOR:
            return None
        vanilla = replace(self.vanilla(), out="", splits=(), epochs=self.first_epochs, extends=())
        vanilla = vanilla.first_stage() or vanilla
        if self.difficulty == "loss" and self.teacher != "self":
            return replace(vanilla, subset=0, held_out=self.teacher == "held")
        by_model = self.difficulty == "concreteness" and self.neighbour_vectors == "model"
        return vanilla if self.difficulty in ("loss", "dependence") or by_model else None

    def prerequisite(self) -> Config | None:
        """The run that must finish before this one can start."""
        return self.first_stage() or self.teacher_config()


KEYS = {entry.name: entry for entry in fields(Config)}
PLACES = list(KEYS)[: list(KEYS).index("seed")]  # where and how a run happens
CURRICULUM_KEYS = list(KEYS)[list(KEYS).index("difficulty") : list(KEYS).index("ramp_epochs")]
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def offer(name: str, choices: Iterable[str]) -> None:
    """Give an offered key its choices. Until then it takes any word."""
    KEYS[name].metadata["choices"][:] = choices


def _convert(name: str, value: Any) -> Any:
    """A value from YAML or the command line, as the type of the key's default."""
    default = getattr(Config, name)
    if isinstance(default, tuple):
        parts = value if isinstance(value, list | tuple) else _scalar(name, value).strip("[]").split(",")
        texts = [_scalar(name, part) for part in parts]
        return tuple(_choice(name, text) for text in texts if text)
    text = _scalar(name, value)
    if isinstance(default, bool):
        if text.lower() not in _BOOLEANS:
            raise unknown(f"value for {name}", value, ["true", "false"])
        return _BOOLEANS[text.lower()]
    if isinstance(default, str):
        return _choice(name, text)
    try:
        amount = float(int(text, 16) if text.startswith("0x") else text)
    except (ValueError, OverflowError):
        amount = math.nan
    low = KEYS[name].metadata["low"]
    whole = isinstance(default, int)
    below = KEYS[name].metadata["below"]
    if whole and below == math.inf:
        below = 2**31
    if not low <= amount < below or (whole and not amount.is_integer()):
        limits = f"of at least {low}" + (f" and below {below}" if below < math.inf else "")
        raise UserError(f"{name} must be a {'whole number' if whole else 'number'} {limits}, not {value!r}.")
    return type(default)(amount)


def _scalar(name: str, value: Any) -> str:
    if isinstance(value, list | dict):
        raise UserError(f"{name} takes one value, not a {'list' if isinstance(value, list) else 'mapping'}.")
    return "" if value is None else str(value).strip()


def _choice(name: str, text: str) -> str:
    choices = {choice.lower(): choice for choice in KEYS[name].metadata["choices"]}
    if not choices:
        return text.lower() if "offered" in KEYS[name].metadata else text
    if text.lower() not in choices:
        raise unknown(f"value for {name}", text, choices.values())
    return choices[text.lower()]


def checked(values: Mapping[str, Any], where: object) -> dict[str, Any]:
    """Values of the right types, under known keys."""
    result: dict[str, Any] = {}
    try:
        if not isinstance(values, Mapping):
            raise UserError("expected `key: value` pairs.")
        for given, value in values.items():
            name = str(given).strip().lower().replace("-", "_")
            if name.partition(".")[0] == "model_args":
                result |= argument_keys(str(given).strip().partition(".")[2], value)
                continue
            if name not in KEYS:
                raise unknown("config key", given, KEYS)
            if name in result:
                raise UserError(f"the key {name!r} appears twice, spelt in two ways. Keep one.")
            result[name] = _convert(name, value)
    except UserError as error:
        raise UserError(f"{where}: {error}") from None
    return result


def parse_overrides(arguments: Iterable[str]) -> dict[str, Any]:
    pairs = [argument.partition("=") for argument in arguments]
    bad = [name for name, equals, _ in pairs if not equals]
    if bad:
        raise UserError(f"{bad[0]!r} is not of the form key=value.")
    return checked({name: value for name, _, value in pairs}, "on the command line")


def locate(name: str | Path, folder: Path = CONFIGS, beside: Path = Path()) -> Path:
    """A YAML file, by its path or by the name of a bundled one."""
    path = Path(name)
    candidates = [beside / path, beside / f"{path}.yaml"]
    if path.parent.name in ("", folder.name) and not path.is_absolute():
        candidates += [folder / path.name, folder / f"{path.name}.yaml"]
    found = next((candidate for candidate in candidates if candidate.is_file()), None)
    if found:
        return found
    raise unknown("file", str(name), sorted(file.stem for file in folder.glob("*.yaml")))


def _layers(path: Path, below: tuple[Path, ...] = ()) -> tuple[dict[str, Any], dict[str, Any]]:
    """A file's values and its `demo` values, each on top of those of its `base`."""
    if path.resolve() in below:
        raise UserError(f"{path} is its own base. Give it another name or another base.")
    content = read_yaml(path, text_keys=None)
    base = content.pop("base", None)
    demo = content.pop("demo", None) or {}
    values, small = _layers(locate(str(base), beside=path.parent), (*below, path.resolve())) if base else ({}, {})
    return values | checked(content, path), small | checked(demo, path)


def load_config(name: str | Path, overrides: Mapping[str, Any] | None = None, demo: bool = False) -> Config:
    values, small = _layers(locate(name))
    if demo and "data" not in small:
        raise UserError(f"{name} has no demo settings. Give it a bundled config as its `base`.")
    return Config.of(values | (small if demo else {}) | checked(overrides or {}, name))


def own_keys(name: str | Path) -> list[str]:
    """The keys that a user's config file, and any bases of their own, set. A bundled one gives none."""
    path = locate(name)
    if path.resolve().parent == CONFIGS:
        return []
    content = read_yaml(path, text_keys=None)
    base = content.pop("base", None)
    content.pop("demo", None)
    return [*(own_keys(locate(str(base), beside=path.parent)) if base else ()), *checked(content, path)]


def describe_keys() -> str:
    lines = []
    for name, entry in KEYS.items():
        choices = f" One of: {', '.join(entry.metadata['choices'])}." if entry.metadata["choices"] else ""
        start = f"  {name}={','.join(entry.default) if isinstance(entry.default, tuple) else entry.default} ".ljust(30)
        lines.append(
            textwrap.fill(entry.metadata["doc"] + choices, 110, initial_indent=start, subsequent_indent=" " * 30)
        )
    return "config keys, with their defaults:\n" + "\n".join(lines)
