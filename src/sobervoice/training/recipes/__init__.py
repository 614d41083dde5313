"""Recipes: TOML files that specify a model and its training conditions.

The field names in this module are the keys that users write in recipes, so they must not be renamed.
"""

import tomllib
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from sobervoice.errors import SobervoiceError, get_named_entry
from sobervoice.io.files import PathLike
from sobervoice.training.custom_features import get_custom_feature_path, is_custom_feature_set
from sobervoice.training.protocol import Learner

# The learner of each `model.kind`, as an import path that is resolved on use.
LEARNER_CLASSES = {
    "svm": "sobervoice.training.svm:SvmLearner",
    "ridge": "sobervoice.training.ridge:RidgeLearner",
    "sklearn": "sobervoice.training.estimator:EstimatorLearner",
    "network": "sobervoice.training.networks.learner:NetworkLearner",
    "finetune": "sobervoice.training.networks.finetune:FinetuneLearner",
}


class _RecipeTable(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class TrainingConfig(_RecipeTable):
    """A recipe's `[training]` table.

    Attributes:
        conditions: Clean speech only, clean speech and the roads, or all conditions.
        rooms: Whether to add four conditions with reverberation times from 0.2 to 1.0 s.
        copies: The number of conditions in which each utterance is used.
        max_clips: A limit on the number of clips, which reduces `copies` for a large corpus.
        balance_prompts: Whether both classes get equal total weight within each prompt.
    """

    conditions: Literal["clean", "road", "all"] = "clean"
    rooms: bool = False
    copies: PositiveInt = 1
    max_clips: PositiveInt | None = None
    balance_prompts: bool = False


class ThresholdConfig(_RecipeTable):
    """A recipe's `[thresholds]` table: the error budgets of `signs` and `no_signs`, as probabilities."""

    false_alarms: float = Field(default=0.05, gt=0, lt=0.5)
    misses: float = Field(default=0.10, gt=0, lt=0.5)


class Recipe(_RecipeTable):
    """A parsed recipe. `model` holds `kind` and the settings of that kind's learner."""

    name: str
    description: str = ""
    model: dict[str, Any]
    training: TrainingConfig = TrainingConfig()
    thresholds: ThresholdConfig = ThresholdConfig()

    @property
    def features(self) -> list[str]:
        """The names of the learner's feature sets; empty for a network."""
        names = getattr(self.build_learner(), "features", ())
        return [names] if isinstance(names, str) else list(names)

    @property
    def custom_features(self) -> list[str]:
        """The user's functions and tables among `features`."""
        return list(filter(is_custom_feature_set, self.features))

    @property
    def is_study_only(self) -> bool:
        """Whether the recipe depends on a user's code or table, which a saved detector cannot contain."""
        return self.model["kind"] == "sklearn" or bool(self.custom_features)

    @property
    def uses_whole_clips(self) -> bool:
        """Whether the model is trained on unsegmented clips, as in the papers."""
        return self.model.get("kind") not in ("ridge", "finetune") or self.is_study_only

    def with_model(self, **overrides: Any) -> Self:
        """Return a copy whose `[model]` table is updated with `overrides`."""
        return self.model_copy(update={"model": self.model | overrides})

    def build_learner(self) -> Learner:
        """Return the learner for the `[model]` table, or raise `SobervoiceError` that names an invalid setting."""
        settings = dict(self.model)
        learner_class = resolve_name(get_named_entry(LEARNER_CLASSES, str(settings.pop("kind", "")), "kind of model"))
        try:
            learner: Learner = learner_class.model_validate(settings)
        except ValidationError as error:
            raise _build_setting_error(self.name, error, "model.") from error
        return learner


def list_built_in_recipes() -> dict[str, Path]:
    """Return the path of each built-in recipe, by name."""
    return {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}


def load_recipe(name_or_path: PathLike | Recipe) -> Recipe:
    """Return the validated recipe for `name_or_path`: a built-in name, the path of a TOML file, or a `Recipe`."""
    if isinstance(name_or_path, Recipe):
        return name_or_path
    path = Path(name_or_path)
    if path.suffix.lower() != ".toml":
        path = get_named_entry(list_built_in_recipes(), str(name_or_path), "recipe")
    try:
        recipe = Recipe.model_validate({"name": path.stem} | tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as error:
        raise SobervoiceError(f"{path}: cannot be opened ({error.strerror}); check the path.") from error
    except ValidationError as error:
        raise _build_setting_error(str(path), error) from error
    except ValueError as error:
        raise SobervoiceError(f"{path}: not TOML in UTF-8 ({error}); correct it.") from error
    # This builds the learner, so an invalid `[model]` table is reported before any recipe of a study is trained.
    if not recipe.custom_features:
        return recipe
    names = [_resolve_relative_path(path, name) for name in recipe.features]
    return recipe.with_model(features=names[0] if isinstance(recipe.model["features"], str) else names)


def _resolve_relative_path(recipe_path: Path, feature_set_name: str) -> str:
    if get_custom_feature_path(feature_set_name):
        return str(recipe_path.absolute().parent / feature_set_name)
    return feature_set_name


def _build_setting_error(recipe_name: str, error: ValidationError, key_prefix: str = "") -> SobervoiceError:
    detail = error.errors()[0]
    key = (key_prefix + ".".join(map(str, detail["loc"]))).rstrip(".")
    return SobervoiceError(f"Recipe {recipe_name}: {key}: {detail['msg']}; docs/recipes.md lists the settings.")
