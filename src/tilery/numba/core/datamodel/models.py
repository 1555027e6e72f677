"""The bases of libraries' data models. Tilery makes no instance of one: see `low_level`."""


class DataModel:
    pass


class PrimitiveModel(DataModel):
    pass


class OpaqueModel(PrimitiveModel):
    pass


class PointerModel(PrimitiveModel):
    pass


class StructModel(DataModel):
    pass


class ArrayModel(StructModel):
    pass
