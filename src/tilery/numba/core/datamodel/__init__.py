"""The names by which libraries declare data models. See `low_level`."""

from tilery.numba.core.datamodel import models
from tilery.numba.core.datamodel.models import PrimitiveModel, StructModel
from tilery.numba.low_level import register_model as register_default

__all__ = ["PrimitiveModel", "StructModel", "models", "register_default"]
