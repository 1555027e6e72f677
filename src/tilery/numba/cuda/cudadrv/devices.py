"""The list of devices, any use of which raises."""

from typing import NoReturn

from tilery.numba.cuda.cudadrv.error import not_available


class _Devices:
    def _raise(self, *_: object) -> NoReturn:
        not_available()

    __getitem__ = __iter__ = __len__ = _raise
    current = lst = property(_raise)


gpus = _Devices()
