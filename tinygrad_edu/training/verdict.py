"""What a stopping test can find, and the one table that puts it into words."""

from dataclasses import dataclass, field

from ..optim.problem import Point


@dataclass(frozen=True)
class Finding:
    """`kind` is a key of `WORDS`, and `facts` fill in its blanks."""

    kind: str
    lower: Point | None = None  # a better point that the test came upon
    facts: dict[str, object] = field(default_factory=dict)


CONVERGED = "converged", "converged after {count}: "
EARLY = "early_stopped", ""
UNFINISHED = "max_steps", "stopped after {count}"
SHORT = "max_steps", "stopped after {count}, short of a minimum: "
STALLED = "stalled", "stalled at step {steps}: "
DIVERGED = "diverged", "diverged at step {steps}: "

# For each kind of finding: the status and the opening of the message, then the cause and the cure.
WORDS = {
    "minimum": (CONVERGED, "no step nearby lowers the loss"),
    "kink": (CONVERGED, "no step nearby lowers the loss"),
    "noisy minimum": (CONVERGED, "the loss is as near its minimum as noisy batches allow"),
    "small gradient": (CONVERGED, "the gradient's norm is under gtol={gtol:g}"),
    "callback": (EARLY, "stopped by the callback at step {steps}"),
    "patience": (
        EARLY,
        "stopped early at step {steps}: the validation loss had not improved for {patience} epochs",
    ),
    "overfitted": (EARLY, "stopped early: the training loss converged after {count}"),
    "interrupted": (("interrupted", ""), "interrupted at step {steps}"),
    "as asked": (UNFINISHED, ", as asked"),
    "unexamined": (UNFINISHED, ", before a minimum was confirmed: raise `{budget}` to go on"),
    "perfect": (
        UNFINISHED,
        ": the loss has all but levelled off, as it does when the data is fitted perfectly, and "
        "larger weights may lower it for ever. Add a penalty, or stop early on validation data",
    ),
    "slow": (SHORT, "the loss is still falling; raise `{budget}`"),
    "slow rate": (SHORT, "the loss is still falling; raise `{budget}` or `lr`"),
    "bounces": (SHORT, "it bounces, since rates above {limit:.2g} are unstable here; lower `lr`"),
    "valley": (
        SHORT,
        "the loss is a narrow valley, {ratio:.1g} times more curved across than along, so descent "
        "crawls; {rescale_or}leave out {first_order}",
    ),
    "outlier": (
        SHORT,
        "column {column!r} has a value far from the rest, which can hold descent back. Correct or "
        "drop that row, or leave out {first_order}",
    ),
    "wanders": (SHORT, "it wanders around the minimum; lower `lr`, or give it a schedule"),
    "leaps": (SHORT, "the textbook step leaps about; use Newton(damped=True), or start nearer"),
    "saddle": (
        STALLED,
        "this is a maximum or a saddle, not a minimum. Start somewhere else (at random, if all the "
        "parameters began equal), or leave out {first_order}",
    ),
    "levels off": (
        STALLED,
        "the loss levels off as the parameters grow without limit, so there is no minimum this "
        "way. Add a penalty (separable classes need one), or start somewhere else",
    ),
    "separable": (
        STALLED,
        "some or all of the classes are separable, so without a penalty there is no optimum: "
        "larger weights always lower the loss. Leave out l2, or set it above 0",
    ),
    "plateau": (
        STALLED,
        "the loss is level here, because some parameter has no effect, as in a saturated sigmoid "
        "or an exponential that has died away: {rescale_or}start nearer the answer",
    ),
    "level": (
        STALLED,
        "the loss is level here in every parameter. A comparison, a count or a rounding has no "
        "slope: descend on a smooth loss, such as the log-loss. Otherwise start nearer the answer",
    ),
    "no curvature": (
        STALLED,
        "the loss has no curvature here for Newton's step to use. Leave out optimizer",
    ),
    "tiny steps": (
        STALLED,
        "the steps are too small to change the parameters: {rescale_or}raise `lr`",
    ),
    "unconfirmed": (
        STALLED,
        "the loss is level here, but this is no minimum that can be confirmed: {rescale_or}start "
        "somewhere else",
    ),
    "falling": (
        STALLED,
        "no step lowers the loss, though its gradient says that one should. If the loss is random "
        "or has jumps, use tg.optim.SGD or Adam. If it is undefined just beyond here, fit the log "
        "of a parameter that must stay positive. Otherwise {rescale_or}start somewhere else",
    ),
    "alike powers": (
        STALLED,
        "the powers of column {column!r} are too alike for float64 to tell apart, so a better fit "
        "may exist: {recentre_or}lower `degree`",
    ),
    "bottomless": (
        DIVERGED,
        "the loss falls without limit, so it has no minimum. Check its sign, or add a penalty",
    ),
    "unstable": (DIVERGED, "rates above {limit:.2g} are unstable here; {rescale_or}lower `lr`"),
    "grew": (DIVERGED, "the loss grows without bound, or left its domain; {rescale_or}lower `lr`"),
    "rose": (DIVERGED, "the loss ended well above where it began; lower `lr`"),
    "overleapt": (
        DIVERGED,
        "the loss became NaN or infinite; use Newton(damped=True), or start nearer the minimum",
    ),
}


def status_of(finding: Finding) -> str:
    return WORDS[finding.kind][0][0]


def message_of(finding: Finding, steps: int, **facts: object) -> str:
    (_, opening), rest = WORDS[finding.kind]
    count = f"{steps:,} step{'s' * (steps != 1)}"
    return (opening + rest).format(steps=steps, count=count, **facts, **finding.facts)
