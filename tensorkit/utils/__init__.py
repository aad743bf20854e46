"""Tools around training."""

from tensorkit._errors import explain_missing_names as _explain_missing_names
from tensorkit.utils import checkpoint as checkpoint
from tensorkit.utils import data as data

_explain_missing_names(__name__)
