"""Pictures of a model. Each function draws on `ax`, or on a new figure of a fitting size, and returns the Axes."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    raise ImportError(
        'fastgb.plot needs matplotlib. In a clone of fastgb, run: pip install ".[plot]". '
        'Without one: pip install "fastgb-trees[plot] @ git+<the repository\'s URL>".'
    ) from error

from fastgb.plot.contributions import explanation, importances, shap_summary
from fastgb.plot.dependence import partial_dependence
from fastgb.plot.results import confusion, kernel_profile, learning_curves, search_trials
from fastgb.plot.trees import tree

__all__ = ["confusion", "explanation", "importances", "kernel_profile", "learning_curves"]
__all__ += ["partial_dependence", "search_trials", "shap_summary", "tree"]
