"""The definition of the positive class."""

from pydantic import BaseModel, ConfigDict, Field

INTOXICATED = "intoxicated"
DRINKING = "drinking"
MAX_BAC_PERMILLE = 10.0
INTOXICATED_WORDS = (
    *(INTOXICATED, "intoxication", "intox", "drunk", "drunken", "inebriated", "alcohol", "alcoholised"),
    *("alcoholized", "alc", "al", "betrunken", "alkoholisiert"),
)
ALCOHOL_WORDS = frozenset({*INTOXICATED_WORDS, DRINKING, "tipsy", "buzzed", "angetrunken", "beschwipst"})


class LabelDefinition(BaseModel):
    """The positive class of a corpus or a detector. `str()` describes it in a sentence.

    Attributes:
        state: The name of the positive class, as it is printed.
        label: The value of `--positive`.
        limit_permille: The blood alcohol concentration above which a row is positive; None if labels decided.
        breath_ratio: The blood-to-breath ratio; None if no breath reading was converted.

    Examples:
        >>> print(LabelDefinition(limit_permille=0.8))
        Positive means a blood alcohol concentration above 0.8 per mille.
    """

    model_config = ConfigDict(frozen=True)

    state: str = INTOXICATED
    label: str | None = None
    limit_permille: float | None = Field(default=None, ge=0, lt=MAX_BAC_PERMILLE)
    breath_ratio: float | None = Field(default=None, gt=0, allow_inf_nan=False)

    @classmethod
    def of_state(cls, state: str) -> LabelDefinition:
        """Return the definition for `state`, where nothing but its name is known."""
        return cls(state=state, label=None if state == INTOXICATED else state)

    @property
    def is_alcohol(self) -> bool:
        """Whether `state` names intoxication or drinking."""
        return self.state.casefold() in ALCOHOL_WORDS

    def __str__(self) -> str:
        if self.limit_permille is None:
            meaning = f"the label '{self.state}'" + ("" if self.is_alcohol else ", which says nothing of alcohol")
        else:
            meaning = f"a blood alcohol concentration above {self.limit_permille:g} per mille"
        breath = f" (breath readings converted at {self.breath_ratio:g}:1)" if self.breath_ratio else ""
        return f"Positive means {meaning}{breath}."
