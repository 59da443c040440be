"""Export Spark Connect's message definitions from the installed PySpark client.

The build generates the service from the descriptor set that this writes, so it needs no protoc.
Run it again to follow a new client version, and bring `SPARK_VERSION` along.
"""

from pathlib import Path

import pyspark
from google.protobuf.descriptor import FileDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from pyspark.sql.connect.proto import base_pb2

TARGET = Path(__file__).parents[1] / "crates" / "protocol" / "spark_connect.binpb"


def descriptor_set() -> FileDescriptorSet:
    """The service's file and all that it imports, each after its own imports."""
    found = FileDescriptorSet()

    def add(file: FileDescriptor) -> None:
        if all(known.name != file.name for known in found.file):
            for imported in file.dependencies:
                add(imported)
            found.file.add().ParseFromString(file.serialized_pb)

    add(base_pb2.DESCRIPTOR)
    return found


if __name__ == "__main__":
    TARGET.write_bytes(descriptor_set().SerializeToString(deterministic=True))
    print(f"Wrote {TARGET} from PySpark {pyspark.__version__}")
