"""Read Protobuf by a registry's schema, which is a compiled descriptor or a .proto's text."""

import base64
import re
import subprocess
import sys
from collections.abc import Callable
from datetime import date
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

# This import fills the default pool with the files that a registry takes for granted.
import confluent_kafka.schema_registry.protobuf  # noqa: F401
from confluent_kafka.schema_registry.serde import SchemaId
from google.protobuf import descriptor_pool, json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from stream_fusion.core.errors import Unavailable
from stream_fusion.formats.connect.logical_types import Decoded, decimal_text, plain, time_of_day
from stream_fusion.formats.registry.wire import Reader, Registered, framed

_MAIN = "stream-fusion.proto"
_IMPORT = re.compile(r"""\bimport\s+(?:public\s+|weak\s+)?["']([^"']+)["']""")
_META, _META_OPTION = "confluent/meta.proto", re.compile(r"\(\s*\.?(confluent\.\w+_meta)\s*\)")
_BUILT_IN = "google/protobuf/", "google/type/", "confluent/"
_COMPILE_SECONDS = 20


def reader(schema: Registered) -> Reader:
    """Return a function that decodes message bodies that were written with this schema."""
    files: dict[str, Any] = {}
    for name, text in (*schema.references.items(), (_MAIN, schema.text)):
        if name.startswith(_BUILT_IN):
            continue
        is_text = re.search(r"[\s;{]", text.strip())
        if is_text:
            text = _with_meta_import(text)
            _add_built_in(_IMPORT.findall(text), files)
        file = _compiled(text, files) if is_text else _decoded(text)
        _add_built_in(list(file.dependency), files)
        file.name, files[name] = name, file
    pool = descriptor_pool.DescriptorPool()
    for file in files.values():
        pool.Add(file)
    main = files[_MAIN]

    def read(body: bytes) -> Decoded:
        head = SchemaId("PROTOBUF")  # It reads which of the file's messages this is.
        rest = head.from_bytes(BytesIO(framed(0, body)))
        names, inner = [main.package] if main.package else [], main.message_type
        for index in head.message_indexes or ():
            names.append(inner[index].name)
            inner = inner[index].nested_type
        message = message_factory.GetMessageClass(pool.FindMessageTypeByName(".".join(names)))
        return Decoded(_message(message.FromString(rest.read())), None)

    return read


def _with_meta_import(text: str) -> str:
    """Import the file of Confluent's options, which its converter uses without an import.

    The options get their full names, so that they are found in a package such as `io.confluent`.
    """
    text, uses = _META_OPTION.subn(r"(.\1)", text)
    return f'{text}\nimport "{_META}";' if uses and _META not in _IMPORT.findall(text) else text


def _decoded(text: str) -> Any:
    """Parse a file descriptor that is given in Base64."""
    return FileDescriptorProto.FromString(base64.b64decode(text.strip(), validate=True))


def _add_built_in(names: list[str], files: dict[str, Any]) -> None:
    """Add the descriptors of the built-in files among `names`, each after its own imports."""
    for name in names:
        if name not in files and name.startswith(_BUILT_IN):
            found = descriptor_pool.Default().FindFileByName(name)
            file = FileDescriptorProto.FromString(found.serialized_pb)
            _add_built_in(list(file.dependency), files)
            files[name] = file


def _compiled(text: str, imports: dict[str, Any]) -> Any:
    """Compile a .proto's text with protoc, and return its file descriptor."""
    command = [sys.executable, "-m", "grpc_tools.protoc", "-I.", _MAIN]
    command += ["--descriptor_set_in=imports", "--descriptor_set_out=compiled"]
    try:
        with TemporaryDirectory() as name:
            folder = Path(name)
            (folder / _MAIN).write_text(text, encoding="utf-8")
            known = FileDescriptorSet(file=imports.values())
            (folder / "imports").write_bytes(known.SerializeToString())
            subprocess.run(
                command, cwd=folder, check=True, capture_output=True, timeout=_COMPILE_SECONDS
            )
            return FileDescriptorSet.FromString((folder / "compiled").read_bytes()).file[0]
    except (OSError, subprocess.TimeoutExpired) as error:
        cause = error.strerror if isinstance(error, OSError) else "it took too long"
        raise Unavailable(f"A .proto was not compiled in the temporary folder: {cause}.") from None


def _message(message: Any) -> Any:
    """Convert a message to a dict, or to a plain value if it is of a well-known type."""
    descriptor = message.DESCRIPTOR
    if convert := _WELL_KNOWN.get(descriptor.full_name):
        return convert(message)
    if descriptor.file.name == "google/protobuf/wrappers.proto":
        return _field(message, descriptor.fields[0])
    return {field.name: _field(message, field) for field in descriptor.fields}


def _field(message: Any, field: Any) -> Any:
    """Return a field's plain value, or None if it is unset or an empty list or map.

    If a field cannot say that it is unset, its zero or false counts as a value.
    """
    value = getattr(message, field.name)
    if not field.is_repeated:
        is_unset = field.has_presence and not message.HasField(field.name)
        return None if is_unset else _single(value, field)
    if field.message_type and field.message_type.GetOptions().map_entry:
        inner = field.message_type.fields_by_name["value"]
        return {str(key): _single(value[key], inner) for key in sorted(value)} or None
    return [_single(item, field) for item in value] or None


def _single(value: Any, field: Any) -> Any:
    """Convert one non-repeated value. An enum gives its name, or None if it is unspecified."""
    if field.message_type:
        return _message(value)
    if field.enum_type and (known := field.enum_type.values_by_number.get(value)):
        return None if not value and known.name.endswith("UNSPECIFIED") else known.name
    return plain(value, is_single=field.type == FieldDescriptor.TYPE_FLOAT)


def _date(message: Any) -> str | None:
    """Return a `google.type.Date` as ISO text. It may lack the day, the month or the year."""
    year, month, day = message.year, message.month, message.day
    if not year:
        return f"--{month:02}-{day:02}" if month else None
    return date(year, month or 1, day or 1).isoformat()[: 10 if day else 7 if month else 4]


def _time(message: Any) -> str:
    seconds = message.hours * 3600 + message.minutes * 60 + message.seconds
    return time_of_day(seconds * 10**6 + message.nanos // 1000)


_WELL_KNOWN: dict[str, Callable[[Any], Any]] = {
    **{
        f"google.protobuf.{name}": json_format.MessageToDict
        for name in ("Timestamp", "Duration", "Struct", "Value", "ListValue")
    },
    "google.type.Date": _date,
    "google.type.TimeOfDay": _time,
    "confluent.type.Decimal": lambda message: decimal_text(message.value, message.scale),
}
