"""backends/modal/wire.proto agrees with the descriptors in Modal's package."""

import subprocess
import sys
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool
from modal_proto import api_pb2, task_command_router_pb2

WIRE = Path(__file__).parents[3] / "backends/modal/wire.proto"
SERVICES = {
    **api_pb2.DESCRIPTOR.services_by_name,
    **task_command_router_pb2.DESCRIPTOR.services_by_name,
}
IN_TRAILERS = ("RPCStatus", "RPCRetryPolicy")


def compiled(text, folder):
    (folder / "wire.proto").write_text(text)
    argv = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "-owire.set", "wire.proto"]
    subprocess.run(argv, cwd=folder, check=True)
    (file,) = descriptor_pb2.FileDescriptorSet.FromString((folder / "wire.set").read_bytes()).file
    return descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())


def compare(ours, theirs, seen):
    seen.add(ours.name)
    for field in ours.fields:
        where = f"{theirs.name}.{field.name}"
        assert field.name in theirs.fields_by_name, where
        other = theirs.fields_by_name[field.name]
        for trait in ("number", "type", "is_repeated"):
            assert getattr(field, trait) == getattr(other, trait), where
        if field.message_type:
            compare(field.message_type, other.message_type, seen)
        for value in field.enum_type.values if field.enum_type else ():
            assert value.number == other.enum_type.values_by_name[value.name].number, value.name


def check(file):
    seen = set()
    for name, service in file.services_by_name.items():
        for ours in service.methods:
            theirs = SERVICES[name].methods_by_name[ours.name]
            for trait in ("client_streaming", "server_streaming"):
                assert getattr(ours, trait) == getattr(theirs, trait), ours.name
            compare(ours.input_type, theirs.input_type, seen)
            compare(ours.output_type, theirs.output_type, seen)
    for name in IN_TRAILERS:
        compare(file.message_types_by_name[name], getattr(api_pb2, name).DESCRIPTOR, seen)
    assert set(file.message_types_by_name) - seen == set()


def test_every_method_field_and_enum_value_is_modals(tmp_path):
    check(compiled(WIRE.read_text(), tmp_path))


@pytest.mark.parametrize(
    ("right", "wrong", "named"),
    [
        ("uint32 memory_mb_max = 5", "uint32 memory_mb_max = 6", "Resources.memory_mb_max"),
        ("float retry_after_secs", "double retry_after_secs", "retry_after_secs"),
        ("OPEN = 1", "OPEN = 3", "OPEN"),
    ],
)
def test_a_mistake_is_found(tmp_path, right, wrong, named):
    with pytest.raises(AssertionError, match=named):
        check(compiled(WIRE.read_text().replace(right, wrong), tmp_path))
