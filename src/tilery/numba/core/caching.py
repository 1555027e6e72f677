"""The classes of Numba's cache, which libraries subclass. Tilery's own cache uses none of them."""


class NullCache:
    pass


class Cache:
    pass


class FunctionCache(Cache):
    pass


class IndexDataCacheFile:
    pass
