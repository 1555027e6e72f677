"""The lock that is held while anything is compiled."""

from tilery.api.specialise import COMPILER_LOCK as global_compiler_lock

__all__ = ["global_compiler_lock"]
