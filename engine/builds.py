"""Load recipes and run them from Python."""

from engine.errors import Exit
from engine.problems import RecipeError
from engine.recipe.build import Build
from engine.recipe.load import load_builds
from engine.report.model import BuildReport, RunReport, StepReport
from engine.run.observer import Observer
from engine.run.plan import Plan, plan
from engine.run.runner import run
from engine.run.settings import Settings

__all__ = [
    "Build",
    "BuildReport",
    "Exit",
    "Observer",
    "Plan",
    "RecipeError",
    "RunReport",
    "Settings",
    "StepReport",
    "load_builds",
    "plan",
    "run",
]
