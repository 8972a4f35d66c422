"""What a user chose for a training run."""

from typing import Self

from msgspec import Struct, structs

from cvtool.errors import UsageError

_LENGTHS = ("epochs", "max_time")


class Settings(Struct, kw_only=True, frozen=True):
    """None leaves the choice to the data."""

    task: str
    format: str | None = None
    images: str | None = None
    val: str | None = None
    precision: str | None = None
    model: str | None = None
    names: str | None = None
    encoder: str | None = None
    freeze: str | None = None
    size: int | None = None
    epochs: int | None = None
    max_time: float | None = None
    batch_size: int | None = None
    lr: float | None = None
    seed: int | None = None
    rule: str | None = None
    steps: int | None = None
    frames: int | None = None
    stride: int | None = None
    mask: str | None = None
    mask_ratio: float | None = None
    scratch: bool | None = None

    def continuing(self, earlier: Self) -> Self:
        """The settings for resuming a run that had `earlier`. Only its length may change."""
        for name, now in structs.asdict(self).items():
            before = getattr(earlier, name)
            if (
                name not in _LENGTHS
                and now not in (None, before)
                and (now, before) not in (("auto", None), (0, None))
            ):
                option = {"task": "the task", "format": "--from"}.get(name, "--" + name.replace("_", "-"))
                was = "its default" if before is None else before
                raise UsageError(
                    f"cannot resume: {option} is {now}, but the run was started with {was}; "
                    "leave it out, or start a new run in another folder"
                )
        max_time = self.max_time or (None if self.epochs else earlier.max_time)
        return structs.replace(earlier, epochs=self.epochs or earlier.epochs, max_time=max_time)
