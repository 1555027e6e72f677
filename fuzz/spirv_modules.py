"""Fuzzes the SPIR-V reader: each input is read, or gets an error with the word's offset.

What is read must be written back byte for byte, and must not trip the printer or a finder.

pip install atheris
python fuzz/spirv_modules.py [FOLDER OF MODULES TO START FROM] -max_total_time=60
"""

import sys
import zlib

import atheris

with atheris.instrument_imports(include=["tilery.spirv"]):
    from tilery import spirv
from tilery.reduce.spirv.language import Spirv
from tilery.spirv.module import MAGIC, pack

LIMITS = ["-rss_limit_mb=1024", "-timeout=5", "-max_len=2048", "-max_total_time=60"]
HEADER = pack([MAGIC, 0x10300, 0, 0xFFFFFFFF, 0])
LANGUAGE = Spirv(validator_options=None)


def check(data):
    for binary in (data, HEADER + data):
        try:
            module = spirv.read(binary)
        except spirv.FormatError as error:
            assert 0 <= error.offset <= len(binary) // 4 and error.message
            continue
        assert spirv.write(module) == binary
        spirv.show(module)
        subject = LANGUAGE.read(binary)
        finder = LANGUAGE.finders[zlib.crc32(binary) % len(LANGUAGE.finders)]
        result = LANGUAGE.apply(subject, list(finder(subject)))
        LANGUAGE.size(result)
        LANGUAGE.write(result)


if __name__ == "__main__":
    atheris.Setup([sys.argv[0], *LIMITS, *sys.argv[1:]], check)
    atheris.Fuzz()
