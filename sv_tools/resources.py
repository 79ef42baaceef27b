"""Where the recipes, configuration and trained models that ship with the package are."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
MODELS = PACKAGE / "models"
# A wheel holds recipes/ and conf/ inside the package; a checkout holds them beside it.
SHARE = PACKAGE / "share" if (PACKAGE / "share").is_dir() else PACKAGE.parent
