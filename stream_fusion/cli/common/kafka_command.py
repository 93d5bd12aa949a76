"""Gives each command that talks to Kafka one option for each of its settings."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import EnvSettingsSource, SettingsError

from stream_fusion.cli.common.options import ConfigFile
from stream_fusion.core.errors import FusionError
from stream_fusion.formats.config.config_file import load_config
from stream_fusion.settings.models import BrokerSettings, ServeSettings, WorkerSettings, variable_of

SettingValues = dict[str, Any]


def with_settings(command: Callable[..., None], kind: type[BrokerSettings]) -> Callable[..., None]:
    """Return the command with an option for each setting, and with --config if it has none.

    The command finds the settings in `context.obj`.
    """
    own, fields = inspect.signature(command).parameters, _option_fields(kind)
    options = {name: _option(name, field) for name, field in fields.items()}
    options |= {} if "config" in own else {"config": ConfigFile}
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in options.items()
    ]

    def run(**arguments: Any) -> None:
        given = {name: arguments[name] for name in fields if arguments[name] is not None}
        arguments["context"].obj = _resolve_settings(kind, given, arguments["config"])
        command(**{name: arguments[name] for name in own})

    # Typer makes a command's options and help from its signature and docstring.
    signature = inspect.Signature([*own.values(), *added])
    run.__signature__ = signature  # type: ignore[attr-defined]
    run.__annotations__ = {name: entry.annotation for name, entry in signature.parameters.items()}
    run.__doc__ = command.__doc__
    return run


def _option(name: str, field: FieldInfo) -> Any:
    """Return the annotation of a setting's option. It takes text, which pydantic then checks."""
    is_security = name.startswith(("security", "tls", "sasl", "oauth", "schema_registry_"))
    option = typer.Option(
        _flag(name),
        help=f"{field.description} Default: {field.default}."
        if field.default
        else field.description,
        metavar=field.title,
        rich_help_panel="Security" if is_security else None,
    )
    return Annotated[(bool if field.annotation is bool else str) | None, option]


def _resolve_settings(
    kind: type[BrokerSettings], options: SettingValues, path: Path | None
) -> BrokerSettings:
    """Merge the settings from the command line, the environment and the config file.

    The command line wins over STREAM_FUSION_* variables, and those win over the config.
    """
    config, variables = load_config(path), _from_environment(kind)
    if unknown := sorted(config.worker.keys() - _option_fields(WorkerSettings).keys()):
        allowed = ", ".join(_option_fields(WorkerSettings))
        raise FusionError(f"{path}: worker: {unknown[0]!r} is unknown. Allowed: {allowed}.")
    # The workers' host and port are for their metrics, so the server must not serve records there.
    shared = kind.model_fields.keys() - ({"host", "port"} if kind is ServeSettings else set())
    table = {name: value for name, value in config.worker.items() if name in shared}
    origins = {name: f"{path}: worker.{name}" for name in table}
    origins |= {name: variable_of(name) for name in variables}
    origins |= {name: _flag(name) for name in options}
    chosen = table | variables | options
    for name, value in table.items():
        # Pydantic would accept a boolean as the number 0 or 1.
        if isinstance(value, bool) and kind.model_fields[name].annotation is not bool:
            description = kind.model_fields[name].description
            raise FusionError(f"{path}: worker.{name}: This is not true or false. {description}")
    from_file, from_variable = (
        _validate(kind, chosen | {"client": client}, origins | {"client": origin})
        for client, origin in [
            (config.client, f"{path}: client"),
            (variables.get("client", {}), variable_of("client")),
        ]
    )
    return from_file.model_copy(update={"client": from_file.client | from_variable.client})


def _from_environment(kind: type[BrokerSettings]) -> SettingValues:
    """Return the settings that STREAM_FUSION_* environment variables give."""
    try:
        return EnvSettingsSource(kind)()
    except SettingsError:
        raise FusionError(f"{variable_of('client')}: This is not JSON. Give an object.") from None


def _validate(
    kind: type[BrokerSettings], values: SettingValues, origins: dict[str, str]
) -> BrokerSettings:
    """Validate the settings, or raise an error that says where the bad value was given."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        name, cause = str(first["loc"][0]), first["msg"].removeprefix("Value error, ")
        description = kind.model_fields[name].description or ""
        raise FusionError(f"{origins[name]}: {cause}. {description}".rstrip()) from None


def _option_fields(kind: type[BrokerSettings]) -> dict[str, FieldInfo]:
    """Return the fields that have a description, which are those that get an option."""
    return {name: field for name, field in kind.model_fields.items() if field.description}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"
