"""The class against which libraries test their arguments. Nothing is an instance of it."""


class DeviceNDArray:
    pass
